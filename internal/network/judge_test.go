package network

import (
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/placement"
	"epbench/report"
)

// judged is the record of two nodes, whose ranks each had 100 bytes of rows off
// the node in each of 10 steps, and whose ports sent and received so many.
func judged(require string, paths backends.Paths, device string, sent, received uint64) *report.Record {
	p := &placement.Placement{Cluster: &placement.Cluster{Nodes: 2, Tasks: []placement.Node{{HasRDMA: true}, {HasRDMA: true}}}, Ranks: []placement.Rank{{}, {}, {Task: 1}, {Task: 1}}}
	p.Resolved.NodeOf, p.Asked.Require, p.Resolved.Paths, p.Resolved.Device = []int{0, 0, 1, 1}, require, paths, device
	summaries := make([]RankTraffic, 4)
	for rank := range summaries {
		summaries[rank].OffNode = 100
		if rank%2 == 0 {
			summaries[rank].Count = &PortCount{Steps: 10, Ports: []report.Port{{Sent: sent, Received: received}}}
		}
		if paths.Between == backends.Verbs && paths.Staged == "" && device == config.DeviceCUDA {
			summaries[rank].Verbs.GPUDirect = "dma-buf"
		}
	}
	r := &report.Record{Status: report.StatusOK, Bytes: &report.Traffic{}}
	Judge(p, r, summaries)
	return r
}

func TestRequire(t *testing.T) {
	nixl, verbs, nccl := backends.Paths{Between: "nixl"}, backends.Paths{Between: "verbs"}, backends.Paths{Between: "nccl"}
	for _, c := range []struct {
		require        string
		paths          backends.Paths
		device         string
		sent, received uint64
		failure        string
		warns          bool
	}{
		{"rdma", nixl, "cpu", 2100, 2100, "", false},
		{"rdma", nixl, "cpu", 0, 0, "are up and carried nothing", true},
		{"", nixl, "cpu", 0, 0, "", true},
		{"rdma", nixl, "cpu", 40, 40, "carried only 80 B, but its ranks exchanged 2.0 kB", true},
		{"rdma", nixl, "cpu", 1000, 1000, "sent only 2.0 kB, but the ranks sent 4.0 kB", true},
		{"rdma", verbs, "cpu", 0, 0, "", false},
		{"gpudirect", verbs, "cuda", 2100, 2100, "", false},
		{"gpudirect", verbs, "cpu", 2100, 2100, "needs --device=cuda", false},
		{"gpudirect", backends.Paths{Between: "verbs", Staged: "verbs", WhyStaged: "GB10"}, "cuda", 2100, 2100, "staged through host memory: GB10", false},
		{"gpudirect", nccl, "cuda", 2100, 2100, "nccl does not say", false},
	} {
		r := judged(c.require, c.paths, c.device, c.sent, c.received)
		if (r.Status == report.StatusOK) != (c.failure == "") || !strings.Contains(r.Error, c.failure) || (r.Warnings != nil) != c.warns {
			t.Errorf("%+v: got %s, %q and %q", c, r.Status, r.Error, r.Warnings)
		}
		if want := float64(c.sent) / 20; *r.Bytes.NIC != want {
			t.Errorf("%+v: bytes.nic is %v, want %v", c, *r.Bytes.NIC, want)
		}
	}
}

func TestRequireGPUDirectNeedsEvidence(t *testing.T) {
	p := &placement.Placement{Cluster: &placement.Cluster{Nodes: 1, Tasks: []placement.Node{{HasRDMA: true}}}, Ranks: make([]placement.Rank, 2)}
	p.Asked.Require = config.RequireGPUDirect
	p.Resolved = placement.Resolved{
		NodeOf: []int{0, 0}, Device: config.DeviceCUDA, NVLinkBackend: config.NVLinkNone, Paths: backends.Paths{Inside: backends.NIXL},
	}
	for whyUnconfirmed, want := range map[string]string{"": "", "old UCX": "--require=gpudirect: GPUDirect is offered, but not confirmed: old UCX"} {
		count := &PortCount{Steps: 10, Ports: []report.Port{{Sent: 2100, Received: 2100}}}
		r := &report.Record{Status: report.StatusOK, System: report.System{GPUDirect: "dma-buf"}}
		Judge(p, r, []RankTraffic{{Report: Report{Count: count}, OffRank: 100}, {Report: Report{WhyUnconfirmed: whyUnconfirmed}, OffRank: 100}})
		if r.Error != want || (r.System.GPUDirect == "") != (want != "") {
			t.Errorf("%q: got %q, and gpudirect %q", whyUnconfirmed, r.Error, r.System.GPUDirect)
		}
	}
}

func TestNCCLOverNVLinkIsNotCalledTCP(t *testing.T) {
	p := &placement.Placement{
		Cluster: &placement.Cluster{Nodes: 2, Tasks: []placement.Node{{HasRDMA: true}, {HasRDMA: true}}}, Ranks: []placement.Rank{{}, {Task: 1}},
		Resolved: placement.Resolved{NodeOf: []int{0, 1}, Paths: backends.Paths{Between: backends.NCCL}},
	}
	gpu := &report.GPU{NVLinkDomain: "rack.1"}
	r := &report.Record{Status: report.StatusOK, Ranks: []report.Rank{{Host: "a", GPUInfo: gpu}, {Host: "b", GPUInfo: gpu}}}
	idle := RankTraffic{Report: Report{Count: &PortCount{Steps: 10, Ports: []report.Port{{}}}}, OffNode: 100}
	Judge(p, r, []RankTraffic{idle, idle})
	if said := strings.Join(r.Warnings, "\n"); strings.Contains(said, "TCP") || !strings.Contains(said, "a and b share an NVLink domain") {
		t.Errorf("got %q", said)
	}
}
