package doctor

import (
	"slices"

	"epbench/internal/host"
	"epbench/internal/ranges"
)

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
			n.addf(Warning, "pairing", "the GPU at %s has no active NIC on its socket, so it uses %s on another socket; bring up or install a NIC on its own, or leave that GPU out",
				gpu.PCIAddress, p.NICs[0])
		case slices.ContainsFunc(pairings, onSwitch):
			n.addf(Warning, "pairing", "the GPU at %s has no active NIC on its PCIe switch, unlike other GPUs, so it uses %s; check the NIC on that switch",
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
			n.addf(Warning, "cpus", "the job has none of CPUs %s, which are near the GPU at %s; ask for the whole node, or loosen the launcher's binding",
				ranges.Spell(near), gpu.PCIAddress)
		}
	}
}
