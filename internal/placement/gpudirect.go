package placement

import (
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/figures"
	verbstransport "epbench/internal/transport/verbs"
)

// gpuDirect returns the GPUDirect mechanism that every rank has, or else why some rank has none. Without this check,
// UCX would silently copy through the host.
func (p *Placement) gpuDirect() (way, whyNot string) {
	way = verbstransport.ViaDMABuf
	for rank, place := range p.Ranks {
		node := p.Node(rank)
		ways, whyNone := backends.GPUDirectWays(place.GPU, node.HasPeerMem)
		switch {
		case !node.HasRDMA:
			return "", node.Name + " has no active RDMA port"
		case ways == nil:
			return "", fmt.Sprintf("on %s, %s", node.Name, whyNone)
		case ways[0] != verbstransport.ViaDMABuf:
			way = ways[0]
		}
	}
	return way, ""
}

// GPUDirectInUse is empty unless NIXL sends device memory over the network. Under verbs, the ranks report the mechanism
// themselves.
func (p *Placement) GPUDirectInUse() string {
	if p.Resolved.Paths.Stages(backends.NIXL) || !p.Resolved.Paths.OverNetwork(backends.NIXL, p.Resolved.NVLinkBackend) {
		return ""
	}
	way, _ := p.gpuDirect()
	return way
}

// UsesNetwork says whether any traffic is meant to go through NICs, even on one node.
func (r *Resolved) UsesNetwork() bool {
	if len(r.NodeOf) < 2 {
		return false
	}
	return slices.Max(r.NodeOf) > 0 || r.NVLinkBackend == config.NVLinkNone || r.Paths.Inside == backends.Verbs
}

// degradeIfStaged marks the case as degraded if it is staged although the hardware offers GPUDirect.
func (p *Placement) degradeIfStaged() {
	if p.Resolved.Paths.Staged == "" {
		return
	}
	if p.Engine.Proxied() && !p.Ranks[0].GPU.Integrated {
		p.degrade("the rows that " + p.Resolved.Paths.Staged + " carries stay in pinned host memory, " +
			"so the copies to and from the experts' GPU are not timed")
	}
	for rank, place := range p.Ranks {
		if !backends.HasGPUDirect(place.GPU) || p.Resolved.UsesNetwork() && !p.Node(rank).HasRDMA {
			return
		}
	}
	p.degrade(p.Resolved.Paths.Staged + " is staged through host memory, " + figures.NeedlessStaging)
}
