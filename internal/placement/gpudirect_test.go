package placement

import (
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/device"
)

func TestGPUDirect(t *testing.T) {
	open, closed := device.Info{GPUDirectRDMA: true, DMABuf: true}, device.Info{GPUDirectRDMA: true}
	spark := device.Info{Name: "GB10", GPUDirectRDMA: true, DMABuf: true, Integrated: true}
	for _, c := range []struct {
		gpu           device.Info
		rdma, peerMem bool
		way, whyNot   string
	}{
		{open, true, true, "dma-buf", ""},
		{closed, true, true, "peermem", ""},
		{closed, true, false, "", "on n2, there is neither DMA-BUF nor peermem"},
		{open, false, true, "", "n2 has no active RDMA port"},
		{spark, true, true, "", "on n2, the GB10 shares the host's memory"},
	} {
		nodes := []Node{{HasRDMA: true}, {HasRDMA: c.rdma, HasPeerMem: c.peerMem}}
		nodes[1].Name = "n2"
		p := &Placement{Cluster: &Cluster{Tasks: nodes}, Ranks: []Rank{{GPU: open}, {Task: 1, GPU: c.gpu}}}
		if way, whyNot := p.gpuDirect(); way != c.way || !strings.HasPrefix(whyNot, c.whyNot) || (whyNot == "") == (way == "") {
			t.Errorf("%+v: got %q and %q", c, way, whyNot)
		}
		p.Resolved.NodeOf = []int{0, 1}
		p.Resolved.Paths = backends.Paths{Between: backends.NIXL, Staged: backends.NIXL}
		p.degradeIfStaged()
		if want := c.rdma && c.gpu != spark; (p.Degraded != nil) != want {
			t.Errorf("%+v: staging is degraded by %q", c, p.Degraded)
		}
		for paths, want := range map[backends.Paths]string{
			{Between: backends.NIXL}:                        c.way,
			{Inside: backends.NIXL}:                         "",
			{Between: backends.NIXL, Staged: backends.NIXL}: "",
		} {
			if p.Resolved.Paths = paths; p.GPUDirectInUse() != want {
				t.Errorf("%+v over %+v: the record says %q", c, paths, p.GPUDirectInUse())
			}
		}
	}
}
