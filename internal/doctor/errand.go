package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/ranges"
)

// An errand is what a node's first task looks up once all have been heard: no
// one task knows all of the node's GPUs, or where the ring leads.
type errand struct {
	Node   Node
	Routes []route
}

// A route is for a path that a neighbour relays.
type route struct {
	Netdev, Peer  string
	From, To, Via netip.Addr
}

func (c cluster) errands(tasks int) []errand {
	errands := make([]errand, tasks)
	for _, s := range c {
		if !s.Unfinished {
			errands[s.tasks[0]] = errand{Node{CPUs: s.CPUs, GPUs: s.GPUs, NICs: s.NICs}, s.routes}
		}
	}
	return errands
}

// An answer is little, since every task gets them all.
type answer struct {
	Pairings []host.Pairing
	Findings []Finding
}

func (e errand) carryOut(sysfs string) answer {
	pairings := e.Node.pair(sysfs)
	e.Node.checkNearCPUs(sysfs)
	e.Node.checkRoutes(e.Routes)
	return answer{pairings, e.Node.Findings}
}

// finish puts the gravest findings first.
func (s *site) finish(a answer) Node {
	for i, pairing := range a.Pairings {
		s.GPUs[i].Pairing = pairing
	}
	s.Findings = append(s.Findings, a.Findings...)
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(a.gravity(), b.gravity()) })
	return s.Node
}

func (f Finding) gravity() int { return slices.Index([]string{Error, Warning, Info}, f.Severity) }

// pair gives each GPU its NICs, as --discover-nics would.
func (n *Node) pair(sysfs string) []host.Pairing {
	if len(n.GPUs) == 0 {
		return nil
	}
	pairings, err := host.PairNICs(sysfs, n.gpuAddresses())
	if err != nil {
		return nil // no port is active, which is a finding already
	}
	onSwitch := func(p host.Pairing) bool { return p.Distance == "same switch" }
	placed := slices.ContainsFunc(n.NICs, func(nic NIC) bool { return nic.NUMA >= 0 })
	for i, p := range pairings {
		switch gpu := n.GPUs[i]; {
		case gpu.Integrated || onSwitch(p) || p.Distance == "unknown":
		case p.Distance == "elsewhere" && placed:
			n.find(Warning, "pairing", "the GPU at %s has no active NIC on its socket, so its traffic crosses to %s; bring up or fit a NIC beside it, or leave that GPU out",
				gpu.PCIAddress, p.NICs[0])
		case slices.ContainsFunc(pairings, onSwitch):
			n.find(Warning, "pairing", "the GPU at %s has no active NIC on its PCIe switch, as others have, and borrows %s; check the NIC beside it",
				gpu.PCIAddress, p.NICs[0])
		}
	}
	return pairings
}

func (n *Node) gpuAddresses() (addresses []string) {
	for _, gpu := range n.GPUs {
		addresses = append(addresses, gpu.PCIAddress)
	}
	return addresses
}

func (n *Node) checkNearCPUs(sysfs string) {
	for _, gpu := range n.GPUs {
		near := host.ParseCPUList(host.NearCPUs(sysfs, gpu.PCIAddress))
		if near != nil && !slices.ContainsFunc(near, func(cpu int) bool { return slices.Contains(n.CPUs, cpu) }) {
			n.find(Warning, "cpus", "the job has none of CPUs %s, which are near the GPU at %s; ask for the whole node, or loosen the launcher's binding",
				ranges.Spell(near), gpu.PCIAddress)
		}
	}
}

func (n *Node) checkRoutes(routes []route) {
	var peers, fixes []string
	for _, r := range routes {
		if host.CheckRoute(r.Netdev, r.From, r.To) != nil {
			peers, fixes = append(peers, r.Peer), append(fixes, fmt.Sprintf("ip route add %s/32 via %s dev %s", r.To, r.Via, r.Netdev))
		}
	}
	if fixes != nil {
		n.find(Error, "ring-routes", "relayed paths to %s have no route, so they will not connect; set up the ring's forwarding, which includes: %s",
			job.FewOf(slices.Compact(peers)), strings.Join(fixes[:min(len(fixes), 4)], "; "))
	}
}
