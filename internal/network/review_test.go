package network

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/placement"
	"epbench/internal/qos"
	"epbench/nixl"
	"epbench/report"
)

// portsOf makes a node's ports from words such as "10.0" for an active one at that
// PCI bus and function, and "10.1-" for one that is down.
func portsOf(words string) (nics []host.NIC) {
	for i, word := range strings.Fields(words) {
		address, down := strings.CutSuffix(word, "-")
		nic := host.NIC{Name: fmt.Sprint("mlx5_", i), PCI: address, State: "ACTIVE", Rate: 400}
		if down {
			nic.State = "DOWN"
		}
		nics = append(nics, nic)
	}
	return nics
}

// reviewed gives the warnings on two nodes of two ranks, after a change to what the ranks reported.
func reviewed(a, b string, imbalance float64, change func([]RankTraffic)) string {
	nodes := []placement.Node{{Machine: host.Machine{Name: "a"}, NICs: portsOf(a)}, {Machine: host.Machine{Name: "b"}, NICs: portsOf(b)}}
	p := &placement.Placement{
		Cluster: &placement.Cluster{Nodes: 2, Tasks: nodes}, Ranks: []placement.Rank{{}, {}, {Task: 1}, {Task: 1}},
		Resolved: placement.Resolved{NodeOf: []int{0, 0, 1, 1}, Paths: backends.Paths{Between: backends.NIXL}},
	}
	ranks := make([]RankTraffic, 4)
	if change != nil {
		change(ranks)
	}
	r := &report.Record{Imbalance: imbalance}
	reviewFabric(p, r, ranks)
	return strings.Join(r.Warnings, "\n")
}

func TestWarningsOfAFabricThatIsPartlyUsed(t *testing.T) {
	const two = "10.0 20.0"
	given := func(first, second string) func([]RankTraffic) {
		return func(ranks []RankTraffic) {
			ranks[0].NICs = []string{first}
			ranks[1].NICs = []string{second}
		}
	}
	carried := func(first, second uint64) func([]RankTraffic) {
		return func(ranks []RankTraffic) {
			ranks[0].Count = &PortCount{Ports: []report.Port{{Device: "mlx5_0", Sent: first << 20}, {Device: "mlx5_1", Sent: second << 20}}}
		}
	}
	for _, c := range []struct{ name, got, want string }{
		{"healthy", reviewed(two, two, 1, nil), ""},
		{"spare second ports", reviewed("10.0 10.1-", "10.0- 10.1", 1, nil), ""},
		{"a second port that others use", reviewed("10.0 10.1", "10.0 10.1-", 1, nil), "mlx5_1 of b is DOWN"},
		{"a whole card", reviewed("10.0 20.0-", "10.0 20.0-", 1, nil), "mlx5_1 of a is DOWN; mlx5_1 of b is DOWN"},
		{"a NIC each", reviewed(two, two, 1, given("mlx5_0", "mlx5_1")), ""},
		{"the only NIC", reviewed("10.0", "10.0", 1, given("mlx5_0", "mlx5_0")), ""},
		{"one of two NICs", reviewed(two, two, 1, given("mlx5_0", "mlx5_0")), "on a, ranks 0-1 share mlx5_0, and none has mlx5_1"},
		{"even counters", reviewed(two, two, 1, carried(60, 40)), ""},
		{"uneven counters", reviewed(two, two, 1, carried(10, 90)), "mlx5_1 of a carried 90% of the bytes on 2 ports; --discover-nics"},
		{"a hot rank", reviewed(two, two, 1.8, carried(10, 90)), ""},
		{"another class", reviewed(two, two, 1, func(ranks []RankTraffic) { ranks[2].TrafficClass = new(106) }), "106 and unset on b"},
	} {
		if !strings.Contains(c.got, c.want) || (c.got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", c.name, c.got, c.want)
		}
	}
}

func TestTheClassIsRecordedForEnginesWhoseLibraryIsToldOfIt(t *testing.T) {
	t.Setenv("NCCL_IB_TC", "96")
	for library, want := range map[string]bool{backends.NCCL: true, backends.NIXL: true, "gloo": false, "deepep": false} {
		resolved := placement.Resolved{EnginePaths: backends.Paths{Between: library}, Backend: nixl.UCX}
		e := &Endpoint{assignment: &placement.Assignment{Resolved: resolved}, site: qos.Read()}
		if err := e.readClass(); err != nil || (e.Report.TrafficClass != nil) != want {
			t.Errorf("%s: got the class %v and %v", library, e.Report.TrafficClass, err)
		}
	}
}
