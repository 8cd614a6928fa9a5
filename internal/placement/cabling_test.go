package placement

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/ring"
)

// sparks is a cluster whose port 0 of each node, in both domains, is in the
// subnet that the function gives, and whose port 1 is in the previous node's.
func sparks(nodes int, subnet func(node int) int) *Cluster {
	c := &Cluster{Nodes: nodes}
	for node := range nodes {
		var s Node
		s.Name = fmt.Sprint("n", node)
		for hca := range 4 {
			bus, port := []string{"p1s0", "P2p1s0"}[hca/2], hca%2
			device := fmt.Sprintf("roce%sf%d", bus, port)
			s.NICs = append(s.NICs, host.NIC{Name: device, State: "ACTIVE", LinkLayer: host.Ethernet})
			s.RingPorts = append(s.RingPorts, ring.Port{
				Device: device, Netdev: fmt.Sprintf("en%sf%dnp%[2]d", bus, port), State: "ACTIVE",
				IPv4: fmt.Sprintf("10.%d.%d.%d/24", hca/2, subnet((node+nodes-port)%nodes), 2*node+port+1),
			})
		}
		c.Tasks, c.NodeOf = append(c.Tasks, s), append(c.NodeOf, node)
	}
	return c
}

func cabled(node int) int { return node }

func TestChooseFabric(t *testing.T) {
	switched := func(p *Placement) { p.Cluster = sparks(4, func(int) int { return 0 }) }
	unplugged := func(p *Placement) {
		s := &p.Cluster.Tasks[2]
		s.RingPorts = []ring.Port{s.RingPorts[0], s.RingPorts[2]}
	}
	wantsRing := func(p *Placement) { p.Cluster.Tasks[1].RingEnv.Ring = "1" }
	two := func(p *Placement) { p.Cluster = sparks(2, cabled) }
	neighbours := func(p *Placement) { c := p.Cluster; c.Nodes, c.Tasks, c.NodeOf = 2, c.Tasks[:2], c.NodeOf[:2] }
	manyPorts := func(p *Placement) { s := &p.Cluster.Tasks[0]; s.NICs = append(s.NICs, s.NICs[0]) }
	named := func(p *Placement) { p.Asked.NICs = []string{"rocep1s0f0"} }
	badMap := func(p *Placement) { p.Cluster.Tasks[0].RingEnv.Map = "1=1/3,2=0/3,3=1/3" }
	type changes = []func(*Placement)

	for _, c := range []struct {
		name, asked string
		changes     changes
		want, says  string
	}{
		{"a ring", "auto", nil, "ring, by verbs alone", ""},
		{"a ring called switched", "switched", changes{wantsRing}, "switched", ""},
		{"a switch", "auto", changes{switched}, "switched", ""},
		{"a switch called a ring", "ring", changes{switched}, "", "--fabric=ring: "},
		{"a switch under a ring's image", "auto", changes{switched, wantsRing}, "", "DSV41_ROCE_RING=1: "},
		{"an open ring", "auto", changes{unplugged}, "switched", "if it is a ring, "},
		{"two nodes", "auto", changes{two}, "ring", "half of the links idle"},
		{"two nodes under a ring's image", "auto", changes{two, wantsRing}, "ring, by verbs alone", ""},
		{"two neighbours of a larger ring", "auto", changes{neighbours}, "ring", "left out because they are not part of the ring"},
		{"two nodes on rails", "auto", changes{two, manyPorts}, "switched", ""},
		{"named NICs", "auto", changes{named}, "switched", ""},
		{"named NICs on a ring", "ring", changes{named}, "", "--nic cannot be used with --fabric=ring"},
		{"a map against the cables", "auto", changes{badMap}, "", "do not fit the ring"},
	} {
		p := &Placement{Cluster: sparks(4, cabled)}
		p.Asked.Transport, p.Resolved.Fabric = config.Auto, c.asked
		for _, change := range c.changes {
			change(p)
		}
		err := p.chooseFabric()
		got, said := p.Resolved.Fabric, strings.Join(append(p.Warnings, p.ringWarnings...), "\n")
		if p.needsVerbs() {
			got += ", by verbs alone"
		}
		if err != nil {
			got, said = "", err.Error()
		}
		if got != c.want || !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
			t.Errorf("%s: got %q and %q, want %q and %q", c.name, got, said, c.want, c.says)
		}
	}
}

func TestPathsCarryTheirMapsOrderTheirLabelAndTheirLowestMTU(t *testing.T) {
	c := sparks(4, cabled)
	c.Tasks[1].RingPorts[0].MTU, c.Tasks[2].RingPorts[1].MTU = 1500, 9000
	c.Tasks[0].RingEnv.Map, c.Tasks[3].RingEnv.Map = "1=0/2,2=0/3,3=3/1", "0=2/0,1=1/2,2=1/3"
	planned, err := c.ringPlan()
	if err != nil {
		t.Fatal(err)
	}
	const want = "[[{rocep1s0f0 10.0.0.1 0 0 0}] [{rocep1s0f0 10.0.0.1 0 0 1} {roceP2p1s0f0 10.1.0.1 0 0 1}] " +
		"[{rocep1s0f0 10.0.0.1 16383 1500 2} {roceP2p1s0f1 10.1.3.2 16383 0 2}] [{roceP2p1s0f1 10.1.3.2 0 0 1} {rocep1s0f1 10.0.3.2 0 0 1}]]"
	if got := fmt.Sprint(ringPaths(planned)[0]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
