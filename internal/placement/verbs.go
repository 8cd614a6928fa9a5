package placement

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/host"
)

// settleVerbs drops the settings that only verbs uses unless it carries traffic, and otherwise adds its warnings.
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

// usesSoftware says whether a node's ranks get an emulated NIC. They get hardware if the node has any, unless --nic
// says otherwise.
func (p *Placement) usesSoftware(node Node) bool {
	if p.Asked.NICs != nil {
		return slices.ContainsFunc(node.NICs, func(n host.NIC) bool { return n.Software() && slices.Contains(p.Asked.NICs, n.ID()) })
	}
	return !slices.ContainsFunc(host.ActivePorts(node.NICs), func(n host.NIC) bool { return !n.Software() })
}

// whyNoVerbs is empty if the node has a port with RC queue pairs.
func (node Node) whyNoVerbs() string {
	var states []string
	for _, nic := range node.NICs {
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
		return node.Name + " has no RDMA device"
	}
	return fmt.Sprintf("on %s %s", node.Name, strings.Join(states, ", "))
}
