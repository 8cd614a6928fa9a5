package ring

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const plainMaps = "1=0/2,2=0/3,3=1/3;0=1/3,2=0/2,3=0/3;0=1/2,1=1/3,3=0/2;0=0/2,1=1/2,2=1/3"

func TestPastedMapsReadAsCleanOnes(t *testing.T) {
	spaced := strings.NewReplacer(";", " ;\r\n ", ",", ", ", "=", " = ", "/", "\u00a0/\t").Replace(plainMaps)
	for _, maps := range []string{
		plainMaps, `"` + plainMaps + `"`, "'" + plainMaps + ";'\r", "\ufeff" + plainMaps + " ; \r\n", "“" + plainMaps + "”", spaced,
		strings.ReplaceAll(plainMaps, ";", `\;`), `"` + strings.ReplaceAll(plainMaps, ";", `";"`) + `"`,
	} {
		env := envOf(map[string]string{mapsVariable: maps, mapVariable: ` "" `})
		for rank, want := range map[int]string{0: "[[-1 -1] [0 2] [0 3] [1 3]]", 3: "[[0 2] [1 2] [1 3] [-1 -1]]"} {
			if got, err := env.PeerMap(4, rank, 4); fmt.Sprint(got) != want {
				t.Errorf("%q, rank %d: got %v, %v", maps, rank, got, err)
			}
		}
	}
}

func TestPeerMapOfRankOne(t *testing.T) {
	for _, c := range []struct {
		env  Env
		hcas int
		want string
	}{
		{Env{}, 2, "[[0 1] [-1 -1] [0 1] [0 1]]"},
		{Env{}, 4, "4 HCAs need a map"},
		{Env{}, 1, "need as many HCAs"},
		{Env{Map: "3=3/0,2=2/0,0=3/1", Maps: "junk"}, 4, "[[3 1] [-1 -1] [2 0] [3 0]]"},
		{Env{Map: "0=1/3,2=0/2,3=0/3/2/1", OppositePaths: "4"}, 4, "[0 3 2 1]]"},
		{Env{Map: "0=1/3,2=0/2,3=0/3", OppositePaths: "4"}, 4, "peer 3 needs 4 HCA indices"},
		{Env{Map: "0=1/3,2=0/2,3=0/3/2/1"}, 4, "peer 3 needs 2 HCA indices"},
		{Env{OppositePaths: "4"}, 2, "needs 4 ranks and 4 HCAs"},
		{Env{OppositePaths: "3"}, 2, "must be 2 or 4"},
		{Env{Map: plainMaps}, 4, "put several in B12X_ROCE_PEER_HCA_MAPS"},
		{Env{Maps: "1=0/2,2=0/3,3=1/3"}, 4, "a shell cuts it"},
		{Env{Maps: plainMaps + ";0=0/1"}, 4, "5 maps for 4 ranks"},
		{Env{Maps: plainMaps}, 3, "from 0 to 2"},
		{Env{Map: "0=1/1,2=0/2,3=0/3"}, 4, "distinct"},
		{Env{Map: "0=-1/1,2=0/2,3=0/3"}, 4, "distinct numbers from 0"},
		{Env{Map: "0=1/3,1=0/2,3=0/3"}, 4, "other than 1"},
		{Env{Map: "0=1/3,4=0/2"}, 4, "from 0 to 3"},
		{Env{Map: "0=1/3,0=0/2"}, 4, "peer 0 appears twice"},
		{Env{Map: "0=1/3,3=0/2"}, 4, "peer 2 is missing"},
		{Env{Map: "0:1/3"}, 4, "not PEER=A/B"},
	} {
		got, err := c.env.PeerMap(4, 1, c.hcas)
		wantText(t, fmt.Sprintf("%+v", c.env), fmt.Sprint(got, err), c.want)
	}
}

func TestCheck(t *testing.T) {
	inv := plainSite(4).inventory()
	inv[2].Ports[1].GIDIndex = 5
	p := planned(t, inv)
	changed := func(pairs ...string) Env { return Env{Maps: strings.NewReplacer(pairs...).Replace(plainMaps)} }
	four := changed("2=0/3", "2=0/3/2/1", "3=0/3", "3=0/3/2/1", "0=1/2", "0=1/2/3/0", "1=1/2", "1=1/2/3/0")
	four.OppositePaths = "4"
	for name, c := range map[string]struct {
		env             Env
		misfit, warning string
	}{
		"the plan's":        {env: Env{Maps: plainMaps}},
		"NCCL's list":       {env: Env{Maps: plainMaps, HCAs: "=rocep1s0f0:1, rocep1s0f1:1,roceP2p1s0f0:1,roceP2p1s0f1:1"}},
		"a prefix":          {env: Env{Maps: plainMaps, HCAs: "roce"}},
		"an exclusion":      {env: Env{Maps: plainMaps, HCAs: "^mlx5"}},
		"four paths":        {env: four, warning: "needs routes and forwarding of its own"},
		"the other arcs":    {env: changed("2=0/3", "2=1/2", "0=1/2", "0=0/3"), warning: "from n0 enp1s0f1np1 to n2 enp1s0f0np0"},
		"one end's arc":     {env: changed("2=0/3", "2=1/3"), misfit: "arrives at rocep1s0f0 of rank 2 (n2), whose map names rocep1s0f1"},
		"domains exchanged": {env: changed("1=0/2", "1=2/0"), misfit: "arrives at roceP2p1s0f1 of rank 1"},
		"the wrong side":    {env: changed("1=0/2", "1=1/2"), misfit: "rank 1 (n1) by rocep1s0f1, which faces n3: use rocep1s0f0 and roceP2p1s0f0"},
		"devices reordered": {env: Env{Maps: plainMaps, HCAs: "rocep1s0f0,roceP2p1s0f0,rocep1s0f1,roceP2p1s0f1"}, misfit: "faces"},
		"an unknown device": {env: Env{Maps: plainMaps, HCAs: "mlx5_0,rocep1s0f1,roceP2p1s0f0,roceP2p1s0f1"}, misfit: "mlx5_0, which is not cabled"},
		"a switch's":        {env: Env{HCAs: "rocep1s0f0,roceP2p1s0f0"}, misfit: "faces n1"},
		"a GID that moved":  {env: Env{Maps: plainMaps, GIDIndex: "3"}, misfit: "n2 enp1s0f1np1 has its RoCE v2 address at 5"},
	} {
		warnings, err := p.Check(everyRank(p, c.env))
		if _, misfit := errors.AsType[Misfits](err); misfit != (c.misfit != "") || !misfit && (err != nil || (warnings != nil) != (c.warning != "")) {
			t.Errorf("%s: got %q, %v", name, warnings, err)
		}
		wantText(t, name, fmt.Sprint(warnings, err), c.misfit, c.warning)
	}

	followed, err := p.Follow(everyRank(p, four))
	if err != nil || len(followed.Paths(3, 1)) != 4 || len(p.Paths(3, 1)) != 2 {
		t.Errorf("following four paths: %v", err)
	}
	if _, err := p.Follow(everyRank(p, changed("1=0/2", "1=1/2"))); err == nil {
		t.Error("a map that does not fit was followed")
	}
}
