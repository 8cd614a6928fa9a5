package bench

import (
	"fmt"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/placement"
	"epbench/report"
)

// twoNodes have two GPUs and two NICs of 50 GB/s each. Every rank sends 9 MB inside its node and 2 MB out of it.
func twoNodes() (*placement.Placement, *report.Record, []summary) {
	p := &placement.Placement{Cluster: &placement.Cluster{}, Engine: backends.Engine{UsesFabric: true}}
	p.Resolved.NodeOf = []int{0, 0, 1, 1}
	p.Resolved.Paths = backends.Paths{Inside: "shm", Between: backends.NCCL}
	r := &report.Record{Bytes: &report.Traffic{OffRank: 11e6, OffNode: 2e6}, StepMicros: &report.Summary{P50: 200}}
	var summaries []summary
	for range 2 {
		p.Cluster.Tasks = append(p.Cluster.Tasks, placement.Node{NICs: []host.NIC{
			{Name: "a", PCI: "1", State: "ACTIVE", Rate: 400}, {Name: "b", PCI: "2", State: "ACTIVE", Rate: 400}, {Name: "c", PCI: "3", Rate: 400},
		}})
	}
	for _, node := range p.Resolved.NodeOf {
		p.Ranks = append(p.Ranks, placement.Rank{Task: node})
		r.Ranks = append(r.Ranks, report.Rank{
			GPUInfo: &report.GPU{NVLinkGBPerSecond: 450}, Split: &report.Halves{Dispatch: &report.Split{Bare: 150}},
		})
		summaries = append(summaries, summary{Flows: flows{OnNode: flow{9e6, 9e6}, OffNode: flow{2e6, 2e6}}})
	}
	return p, r, summaries
}

func TestTheSlowestLinkSetsTheLimit(t *testing.T) {
	oneDomain := func(r *report.Record) {
		for _, rank := range r.Ranks {
			rank.GPUInfo.NVLinkDomain = "rack"
		}
	}
	for _, c := range []struct {
		name, want string
		change     func(*placement.Placement, *report.Record, []summary)
	}{
		{"the libraries choose among the NICs", "nic 40", func(*placement.Placement, *report.Record, []summary) {}},
		{"one rank receives more", "nic 120", func(_ *placement.Placement, _ *report.Record, s []summary) { s[3].Flows.OffNode.Others = 10e6 }},
		{"a GPU has few links left", "nvlink 90", func(_ *placement.Placement, r *report.Record, _ []summary) {
			r.Ranks[2].GPUInfo.NVLinkGBPerSecond = 100
		}},
		{"the NICs carry everything", "nic 220", func(p *placement.Placement, _ *report.Record, _ []summary) { p.Resolved.Paths.Inside = backends.Verbs }},
		{"NVLink joins the nodes", "nvlink 24", func(_ *placement.Placement, r *report.Record, _ []summary) { oneDomain(r) }},
		{"and the NICs were used all the same", "nic 40", func(_ *placement.Placement, r *report.Record, _ []summary) {
			oneDomain(r)
			r.Bytes.NIC = new(2.1e6)
		}},
		{"a node has only soft-RoCE", "bare 150", func(p *placement.Placement, _ *report.Record, _ []summary) {
			p.Cluster.Tasks[1].NICs = []host.NIC{{Name: "rxe0", State: "ACTIVE", Rate: 10}}
		}},
	} {
		p, r, summaries := twoNodes()
		c.change(p, r, summaries)
		limit := limitOf(p, r, summaries)
		if got := fmt.Sprintf("%s %.0f", limit.By, limit.StepMicros); got != c.want || limit.Share != limit.StepMicros/200 {
			t.Errorf("%s: got %s and a share of %g, want %s", c.name, got, limit.Share, c.want)
		}
	}
}
