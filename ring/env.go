package ring

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The variables that b12x reads.
const (
	mapVariable      = "B12X_ROCE_PEER_HCA_MAP"
	mapsVariable     = "B12X_ROCE_PEER_HCA_MAPS"
	hcaVariable      = "B12X_ROCE_HCA"
	gidVariable      = "B12X_ROCE_GID_INDEX"
	oppositeVariable = "B12X_ROCE_OPPOSITE_PATHS"
	ringVariable     = "DSV41_ROCE_RING"
)

// An Env is one rank's values of the variables that steer b12x.
type Env struct {
	Map, Maps     string // B12X_ROCE_PEER_HCA_MAP and _MAPS
	HCAs          string // B12X_ROCE_HCA, else NCCL_IB_HCA
	GIDIndex      string // B12X_ROCE_GID_INDEX, else NCCL_IB_GID_INDEX
	OppositePaths string // B12X_ROCE_OPPOSITE_PATHS
	Ring          string // DSV41_ROCE_RING
}

// ReadEnv reads the variables with a function such as os.Getenv.
func ReadEnv(getenv func(string) string) Env {
	get := func(name string) string { return strings.TrimRightFunc(clean(getenv(name)), isPaddingOr(";,")) }
	return Env{
		Map: get(mapVariable), Maps: get(mapsVariable), OppositePaths: get(oppositeVariable), Ring: get(ringVariable),
		HCAs: cmp.Or(get(hcaVariable), get("NCCL_IB_HCA")), GIDIndex: cmp.Or(get(gidVariable), get("NCCL_IB_GID_INDEX")),
	}
}

// isPaddingOr matches the characters that editors, shells and docker --env-file leave around a value.
func isPaddingOr(more string) func(rune) bool {
	return func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("\"'‘’“”\\\ufeff\u200b"+more, r)
	}
}

func clean(text string) string { return strings.TrimFunc(text, isPaddingOr("")) }

// Devices returns those that the list of HCAs chooses, or all if there is none.
// A name that matches no device is kept.
func (e Env) Devices(present []string) []string {
	if e.HCAs == "" {
		return present
	}
	return selectDevices(e.HCAs, present)
}

// WantsRing reports whether the environment asks for the ring transport.
func (e Env) WantsRing() bool { return e.Ring == "1" }

// GID returns the GID index that the environment pins, if it does.
func (e Env) GID() (index int, pinned bool, err error) {
	if e.GIDIndex == "" || e.GIDIndex == "-1" { // NCCL's word for "choose"
		return 0, false, nil
	}
	n, err := strconv.ParseUint(e.GIDIndex, 10, 8)
	if err != nil {
		return 0, false, fmt.Errorf("%s or NCCL_IB_GID_INDEX is %.40q, and must be a whole number from 0 to 255", gidVariable, e.GIDIndex)
	}
	return int(n), true, nil
}

func (e Env) hasMap() bool { return e.Map != "" || e.Maps != "" }

// PeerMap returns, for each peer of a rank, the HCA indices of its paths, as
// b12x would. The rank's own entry is -1, -1.
func (e Env) PeerMap(ranks, rank, hcas int) ([][]int, error) {
	return e.peerMap(mapShape{ranks: ranks, rank: rank, hcas: hcas, paths: 2})
}

// A mapShape is what a map must cover.
type mapShape struct{ ranks, rank, hcas, paths int }

func (e Env) peerMap(s mapShape) ([][]int, error) {
	opposite := s.paths
	switch {
	case e.OppositePaths == "4" && (s.ranks != 4 || s.hcas != 4):
		return nil, fmt.Errorf("%s=4 needs 4 ranks and 4 HCAs, not %d and %d", oppositeVariable, s.ranks, s.hcas)
	case e.OppositePaths == "4":
		opposite = 4
	case e.OppositePaths != "" && e.OppositePaths != "2":
		return nil, fmt.Errorf("%s is %.40q, and must be 2 or 4", oppositeVariable, e.OppositePaths)
	}
	if s.hcas < s.paths {
		return nil, fmt.Errorf("%d paths to each peer need as many HCAs, not %d", s.paths, s.hcas)
	}
	peers := make([][]int, s.ranks)
	peers[s.rank] = []int{-1, -1}
	if !e.hasMap() {
		if s.hcas != s.paths {
			return nil, fmt.Errorf("%d HCAs need a map, and neither %s nor %s is set; epbench ring plan --format=env prints them", s.hcas, mapsVariable, mapVariable)
		}
		for peer := range peers {
			if peer != s.rank {
				peers[peer] = []int{0, 1}[:s.paths]
			}
		}
		return peers, nil
	}
	text, source, err := e.mapOf(s)
	if err != nil {
		return nil, err
	}
	if err := s.parse(text, opposite, peers); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return peers, nil
}

// mapOf picks out a rank's map, and says where it is from.
func (e Env) mapOf(s mapShape) (text, source string, err error) {
	if strings.Contains(e.Map, ";") {
		return "", "", fmt.Errorf("%s holds one rank's map, with no ';'; put several in %s", mapVariable, mapsVariable)
	}
	if e.Map != "" {
		return e.Map, mapVariable, nil
	}
	maps := strings.Split(e.Maps, ";")
	if len(maps) == 1 && s.ranks > 1 {
		return "", "", fmt.Errorf("%s has 1 map for %d ranks; quote the value, as a shell cuts it at the first ';'", mapsVariable, s.ranks)
	}
	if len(maps) != s.ranks {
		return "", "", fmt.Errorf("%s has %d maps for %d ranks; it needs one for each, joined by ';'", mapsVariable, len(maps), s.ranks)
	}
	return maps[s.rank], fmt.Sprintf("%s, the map of rank %d", mapsVariable, s.rank), nil
}

// parse fills in the peers from "1=0/2,2=0/3".
func (s mapShape) parse(text string, opposite int, peers [][]int) error {
	for entry := range strings.SplitSeq(text, ",") {
		entry = clean(entry)
		if entry == "" {
			continue
		}
		name, indices, found := strings.Cut(entry, "=")
		peer, err := strconv.Atoi(clean(name))
		switch {
		case !found || err != nil:
			return fmt.Errorf("%.40q is not PEER=A/B", entry)
		case peer < 0 || peer >= s.ranks || peer == s.rank:
			return fmt.Errorf("%.40q: the peer must be a rank from 0 to %d other than %d", entry, s.ranks-1, s.rank)
		case peers[peer] != nil:
			return fmt.Errorf("peer %d appears twice", peer)
		}
		for index := range strings.SplitSeq(indices, "/") {
			hca, err := strconv.Atoi(clean(index))
			if err != nil || hca < 0 || hca >= s.hcas || slices.Contains(peers[peer], hca) {
				return fmt.Errorf("%.40q: the HCA indices must be distinct numbers from 0 to %d", entry, s.hcas-1)
			}
			peers[peer] = append(peers[peer], hca)
		}
		want := s.paths
		if s.ranks == 4 && peer == s.rank^2 {
			want = opposite
		}
		if len(peers[peer]) != want {
			return fmt.Errorf("%.40q: peer %d needs %d HCA indices, not %d", entry, peer, want, len(peers[peer]))
		}
	}
	if missing := slices.IndexFunc(peers, func(hcas []int) bool { return hcas == nil }); missing >= 0 {
		return fmt.Errorf("peer %d is missing; every other rank must appear once", missing)
	}
	return nil
}
