package bench

import (
	"fmt"

	"epbench/internal/backends"
	verbstransport "epbench/internal/transport/verbs"
)

// gpuDirect returns the way that every rank has, or else why some rank has none.
// Left to itself, UCX would copy through the host without a word.
func (p *plan) gpuDirect() (way, whyNot string) {
	way = verbstransport.ViaDMABuf
	for rank, seat := range p.seats {
		switch s, gpu := p.siteOf(rank), seat.GPU; {
		case gpu.Integrated || !gpu.GPUDirectRDMA:
			return "", fmt.Sprintf("the %s of %s has no GPUDirect RDMA", gpu.Name, s.Name)
		case !s.HasRDMA:
			return "", s.Name + " has no active RDMA port"
		case !gpu.DMABuf && !s.HasPeerMem:
			return "", s.Name + " has neither DMA-BUF nor peermem; use NVIDIA's open kernel module, or modprobe nvidia-peermem"
		case !gpu.DMABuf:
			way = verbstransport.ViaPeerMem
		}
	}
	return way, ""
}

// gpuDirectInUse is empty unless NIXL takes device memory to the network. Over
// verbs, the ranks say what they did.
func (p *plan) gpuDirectInUse() string {
	if p.Paths.Stages(backends.NIXL) || !p.Paths.OverNetwork(backends.NIXL, p.NVLinkBackend) {
		return ""
	}
	way, _ := p.gpuDirect()
	return way
}
