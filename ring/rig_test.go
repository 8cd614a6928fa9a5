package ring

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var sparkNetdevs = []string{"enp1s0f0np0", "enp1s0f1np1", "enP2p1s0f0np0", "enP2p1s0f1np1"}

// A site is cabled by hand, so that tests know the answer without the planner.
type site struct {
	order   []int  // ranks, as the cables run
	flipped []bool // by rank: port 1 leads to the next
	domains []int
}

func plainSite(n int) site {
	s := site{flipped: make([]bool, n), domains: []int{0, 1}}
	for rank := range n {
		s.order = append(s.order, rank)
	}
	return s
}

// inventory gives cable c of domain d the subnet 10.d.c.0/24, and lists ports by HCA index.
func (s site) inventory() Inventory {
	n := len(s.order)
	inv := make(Inventory, n)
	for position, rank := range s.order {
		ports := make([]Port, 4)
		for hca := range ports {
			ports[hca].Netdev = sparkNetdevs[hca]
		}
		out := 0
		if s.flipped[rank] {
			out = 1
		}
		for _, d := range s.domains {
			ports[2*d+out].IPv4 = fmt.Sprintf("10.%d.%d.1/24", d, position)
			ports[2*d+1-out].IPv4 = fmt.Sprintf("10.%d.%d.2/24", d, (position+n-1)%n)
		}
		inv[rank] = Node{fmt.Sprint("n", rank), ports}
	}
	return inv
}

// pair has one cable, between these ports.
func pair(a, b int) Inventory {
	inv := plainSite(2).inventory()
	for rank, number := range []int{a, b} {
		for hca := range inv[rank].Ports {
			port := &inv[rank].Ports[hca]
			if port.IPv4 = fmt.Sprintf("10.%d.0.%d/30", hca/2, rank+1); hca%2 != number {
				port.IPv4, port.State = "", "DOWN"
			}
		}
	}
	return inv
}

func planned(t interface{ Fatal(...any) }, inv Inventory) *Plan {
	p, err := New(inv)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func everyRank(p *Plan, env Env) []Env { return slices.Repeat([]Env{env}, len(p.Hosts)) }

func envOf(variables map[string]string) Env {
	return ReadEnv(func(name string) string { return variables[name] })
}

func wantText(t *testing.T, name string, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%s: %q is not in: %v", name, part, got)
		}
	}
}
