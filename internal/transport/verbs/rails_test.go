package verbs

import "testing"

func TestARailOnlyFabricIsToldByWhatWorks(t *testing.T) {
	to := func(device string, works bool) []link {
		return []link{{Path: Path{Device: "mlx5_0"}, far: offer{Device: device}, connected: works}}
	}
	for _, c := range []struct {
		name  string
		links [][]link // rank 0 is on this node, and the last link has failed
		want  bool
	}{
		{"only along rails", [][]link{to("mlx5_1", true), to("mlx5_0", true), to("mlx5_1", false)}, true},
		{"nothing works", [][]link{to("mlx5_0", true), to("mlx5_0", false), to("mlx5_1", false)}, false},
		{"one bad port", [][]link{nil, to("mlx5_0", true), to("mlx5_2", true), to("mlx5_1", false)}, false},
		{"a failure along a rail", [][]link{nil, to("mlx5_0", true), to("mlx5_0", false)}, false},
	} {
		w := &writer{Options: Options{OnNode: func(peer int) bool { return peer == 0 }}, links: c.links}
		if got := w.onlyRailsWork(&c.links[len(c.links)-1][0], func(l *link) bool { return l.connected }); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
