package ring

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"epbench/internal/testenv"
)

func drawSite(t *rapid.T) site {
	s := plainSite(rapid.IntRange(2, 9).Draw(t, "hosts"))
	s.order = rapid.Permutation(s.order).Draw(t, "order")
	s.flipped = rapid.SliceOfN(rapid.Bool(), len(s.order), len(s.order)).Draw(t, "flipped")
	s.domains = rapid.SampledFrom([][]int{{0, 1}, {0, 1}, {0}, {1}}).Draw(t, "domains")
	return s
}

func subnetOf(e End) string { return e.IPv4[:strings.LastIndex(e.IPv4, ".")] }

func TestPathsFollowTheCables(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSite(t)
		p, n := planned(t, s.inventory()), len(s.order)
		for a := range n {
			for b := range n {
				if a != b {
					k := (slices.Index(s.order, b) - slices.Index(s.order, a) + n) % n
					checkPaths(t, s, p.Paths(a, b), p.Paths(b, a), a, b, min(k, n-k))
				}
			}
		}
		// Clockwise is where rank 0's port 0 leads, so flips count against its own.
		for rank, host := range p.Hosts {
			if slices.Contains(p.Flipped(), host) != (s.flipped[rank] != s.flipped[0]) {
				t.Fatalf("flipped: %v", p.Flipped())
			}
		}
	})
}

func checkPaths(t *rapid.T, s site, out, back []Path, a, b, distance int) {
	if len(out) != len(s.domains) {
		t.Fatalf("%d paths from %d to %d", len(out), a, b)
	}
	for i, path := range out {
		if path.From().Rank != a || path.To().Rank != b || path.Hops() != distance || (path.FlowLabel() == 16383) != (distance > 1) {
			t.Fatalf("from %d to %d, which are %d apart: %v", a, b, distance, path)
		}
		if back[i].From() != path.To() || back[i].To() != path.From() {
			t.Fatalf("the ends disagree: %v and %v", path, back[i])
		}
		for hop, link := range path {
			if subnetOf(link.From) != subnetOf(link.To) || !strings.HasPrefix(link.From.IPv4, fmt.Sprintf("10.%d.", s.domains[i])) {
				t.Fatalf("%v is no cable of domain %d", link, s.domains[i])
			}
			if hop > 0 && (link.From.Rank != path[hop-1].To.Rank || link.From == path[hop-1].To) {
				t.Fatalf("%v is broken, or turns back", path)
			}
		}
	}
	if len(out) == 2 && 2*distance == len(s.order) && out[0].From().Number == out[1].From().Number {
		t.Fatalf("both domains take one arc to the opposite node: %v", out)
	}
}

func TestOwnMapsFitAndAnyChangedIndexDoesNot(t *testing.T) {
	testenv.Slow(t)
	rapid.Check(t, func(t *rapid.T) {
		p := planned(t, drawSite(t).inventory())
		var envs []Env
		for _, variables := range p.Variables() {
			envs = append(envs, envOf(variables))
		}
		followed, err := p.Follow(envs)
		if err != nil || followed.PeerMaps() != p.PeerMaps() {
			t.Fatalf("the plan's own maps: %v", err)
		}

		maps := []byte(envs[0].Maps)
		var indices []int
		for at := range maps {
			if maps[at] == '=' || maps[at] == '/' {
				indices = append(indices, at+1)
			}
		}
		maps[rapid.SampledFrom(indices).Draw(t, "index")] ^= byte(rapid.IntRange(1, 3).Draw(t, "change"))
		for rank := range envs {
			envs[rank].Maps = string(maps)
		}
		if _, err := p.Check(envs); err == nil {
			t.Fatalf("%s passed for %s", maps, p.PeerMaps())
		}
	})
}

func TestASwapInOneDomainNamesItsHost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSite(t)
		s.domains = []int{0, 1}
		inv := s.inventory()
		node, first := rapid.SampledFrom(inv).Draw(t, "host"), 2*rapid.IntRange(0, 1).Draw(t, "domain")
		node.Ports[first].IPv4, node.Ports[first+1].IPv4 = node.Ports[first+1].IPv4, node.Ports[first].IPv4
		want := node.Host + " is swapped in one domain"
		if len(inv) == 2 { // either host explains it
			want = " is swapped in one domain"
		}
		if _, err := New(inv); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	})
}
