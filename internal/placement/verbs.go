package placement

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/host"
)

// settleVerbs keeps in the record what verbs heeds only if it carries traffic.
func (p *Placement) settleVerbs() {
	if !p.Resolved.Paths.Uses(backends.Verbs) {
		if p.askedForFabric {
			p.warn("the choice of fabric has no effect, since verbs carries no traffic")
		}
		p.Resolved.Fabric = ""
		p.Resolved.RingPaths = nil
		return
	}
	for _, warning := range p.ringWarnings {
		p.warn(warning)
	}
	if p.askedForFabric && p.Cluster.Nodes == 1 {
		p.warn("the choice of fabric has no effect on one node")
	}
	if slices.ContainsFunc(p.Cluster.Tasks, p.usesSoftware) {
		p.SoftRDMA = true
		p.degrade(SoftRDMANote)
	}
}

// SoftRDMANote is why a run over soft-RoCE is degraded.
const SoftRDMANote = "RDMA is emulated by the kernel (soft-RoCE), so the times say nothing of any NIC"

// usesSoftware relies on ranks being given hardware where a node has some, unless
// --nic says otherwise.
func (p *Placement) usesSoftware(s Node) bool {
	if p.Asked.NICs != nil {
		return slices.ContainsFunc(s.NICs, func(n host.NIC) bool { return n.Software() && slices.Contains(p.Asked.NICs, n.ID()) })
	}
	return !slices.ContainsFunc(host.ActivePorts(s.NICs), func(n host.NIC) bool { return !n.Software() })
}

// whyNoVerbs is empty if the node has a port with RC queue pairs.
func (s Node) whyNoVerbs() string {
	var states []string
	for _, nic := range s.NICs {
		switch {
		case !nic.Active():
			states = append(states, nic.ID()+" is "+nic.State)
		case nic.LinkLayer != host.Ethernet && nic.LinkLayer != host.InfiniBand:
			states = append(states, nic.ID()+" is of another kind")
		default:
			return ""
		}
	}
	if states == nil {
		return s.Name + " has no RDMA device"
	}
	return fmt.Sprintf("on %s %s", s.Name, strings.Join(states, ", "))
}
