package placement

import (
	"fmt"

	"epbench/internal/backends"
	verbstransport "epbench/internal/transport/verbs"
)

// gpuDirect returns the way that every rank has, or else why some rank has none.
// Left to itself, UCX would copy through the host without a word.
func (p *Placement) gpuDirect() (way, whyNot string) {
	way = verbstransport.ViaDMABuf
	for rank, place := range p.Ranks {
		switch s, gpu := p.Node(rank), place.GPU; {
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

// GPUDirectInUse is empty unless NIXL takes device memory to the network. Over
// verbs, the ranks say what they did.
func (p *Placement) GPUDirectInUse() string {
	if p.Resolved.Paths.Stages(backends.NIXL) || !p.Resolved.Paths.OverNetwork(backends.NIXL, p.Resolved.NVLinkBackend) {
		return ""
	}
	way, _ := p.gpuDirect()
	return way
}
