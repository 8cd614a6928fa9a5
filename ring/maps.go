package ring

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/lists"
)

// PeerMaps returns every rank's map, with HCA index 2 × domain + port.
func (p *Plan) PeerMaps() string { return p.peerMaps(End.HCA) }

func (p *Plan) peerMaps(index func(End) int) string {
	maps := make([]string, len(p.Hosts))
	for rank := range p.Hosts {
		var entries []string
		for peer := range p.Hosts {
			var indices []string
			for _, path := range p.Paths(rank, peer) {
				indices = append(indices, strconv.Itoa(index(path.From())))
			}
			if peer != rank {
				entries = append(entries, fmt.Sprintf("%d=%s", peer, strings.Join(indices, "/")))
			}
		}
		maps[rank] = strings.Join(entries, ",")
	}
	return strings.Join(maps, ";")
}

// cabled returns a rank's ports that are in the ring, in order of HCA index.
func (p *Plan) cabled(rank int) []End {
	position := slices.Index(p.Order, rank)
	near := slices.Concat(p.Cables[position%len(p.Cables)], p.Cables[(position+len(p.Cables)-1)%len(p.Cables)])
	return lists.Filter(p.ends[rank], func(e End) bool {
		return slices.ContainsFunc(near, func(l Link) bool { return l.From.is(e) || l.To.is(e) })
	})
}

// Variables returns each rank's environment for b12x. It lists only the devices
// that are cabled, so where those are fewer than four, its maps count among them.
func (p *Plan) Variables() []map[string]string {
	cabled := make([][]End, len(p.Hosts))
	for rank := range cabled {
		cabled[rank] = p.cabled(rank)
	}
	maps := p.peerMaps(func(e End) int { return slices.IndexFunc(cabled[e.Rank], e.is) })
	variables := make([]map[string]string, len(p.Hosts))
	for rank, ends := range cabled {
		variables[rank] = map[string]string{hcaVariable: strings.Join(devicesOf(ends), ","), mapsVariable: maps}
		if gid := ends[0].GIDIndex; gid > 0 && !slices.ContainsFunc(ends, func(e End) bool { return e.GIDIndex != gid }) {
			variables[rank][gidVariable] = strconv.Itoa(gid)
		}
	}
	return variables
}

func devicesOf(ends []End) (devices []string) {
	for _, e := range ends {
		devices = append(devices, e.Device)
	}
	return devices
}

// devicesByPeer returns the devices that a rank's environment gives it for each peer.
func (p *Plan) devicesByPeer(rank int, env Env) ([][]string, error) {
	shape := mapShape{ranks: len(p.Hosts), rank: rank, paths: len(p.Cables[0])}
	// With no list of devices, a map counts among the cabled ones, or among all four.
	lists := [][]string{devicesOf(p.cabled(rank)), {"HCA 0", "HCA 1", "HCA 2", "HCA 3"}}
	for _, e := range p.ends[rank] {
		lists[1][e.HCA()] = e.Device
	}
	if env.HCAs != "" {
		lists = [][]string{selectDevices(env.HCAs, devicesOf(p.ends[rank]))}
	}
	var peers [][]int
	var err error
	for _, devices := range lists {
		shape.hcas = len(devices)
		if peers, err = env.peerMap(shape); err != nil {
			continue
		}
		names := make([][]string, len(peers))
		for peer, indices := range peers {
			for _, hca := range indices {
				if peer != rank {
					names[peer] = append(names[peer], devices[hca])
				}
			}
		}
		return names, nil
	}
	return nil, err
}

// selectDevices reads a list as NCCL does: names are prefixes unless it starts
// with =, and are left out if it starts with ^. A name that matches nothing keeps its place.
func selectDevices(text string, present []string) (devices []string) {
	text, exclude := strings.CutPrefix(text, "^")
	text, exact := strings.CutPrefix(text, "=")
	for entry := range strings.SplitSeq(text, ",") {
		name, _, _ := strings.Cut(clean(entry), ":")
		if name == "" {
			continue
		}
		matches := lists.Filter(present, func(device string) bool { return strings.HasPrefix(device, name) })
		if exact || matches == nil || slices.Contains(matches, name) {
			matches = []string{name}
		}
		devices = append(devices, matches...)
	}
	if exclude {
		return lists.Filter(present, func(device string) bool { return !slices.Contains(devices, device) })
	}
	return devices
}
