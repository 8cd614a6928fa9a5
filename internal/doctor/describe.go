package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"epbench/internal/host"
	"epbench/internal/lists"
)

const gpuLabel, nicLabel = "GPU", "RDMA device"

// describe lists what a node has, as "label: facts". Unless the node is alone, it leaves out UUIDs and
// addresses, so that similar nodes have the same description.
func (n Node) describe(alone bool) []string {
	lines := append(n.Libraries.Lines(), n.describeEngines()...)
	line := func(label string, facts ...string) {
		facts = lists.Filter(facts, func(fact string) bool { return fact != "" })
		if len(facts) > 0 {
			lines = append(lines, label+": "+strings.Join(facts, ", "))
		}
	}
	if n.NIXLBackend != "" {
		line("NIXL backend", fmt.Sprintf("%s: %s", n.NIXLBackend, n.NIXLEvidence))
	}
	if n.NIXLTakesGPU != nil && *n.NIXLTakesGPU {
		line("NIXL on the GPU", "it registered a buffer")
	}
	var drivers []string
	for _, name := range slices.Sorted(maps.Keys(n.Drivers)) {
		drivers = append(drivers, name+" "+n.Drivers[name])
	}
	line("Drivers", drivers...)
	line("CPUs allowed", known("%d", len(n.CPUs)), known("with a quota of %g", n.CPUQuota))
	if n.LockLimit != nil {
		line("Locked memory", humanize.IBytes(*n.LockLimit))
	} else if n.CPUs != nil {
		line("Locked memory", "unlimited")
	}
	for _, gpu := range n.GPUs {
		if !alone {
			gpu.UUID = ""
		}
		line(gpuLabel, gpu.Model+" at "+gpu.PCIAddress, gpu.UUID, known("firmware %s", gpu.Firmware),
			known("PCIe x%d", ownLink(gpu.PCIe, gpu.PCIAddress).Width), gpu.describePairing())
	}
	if len(n.GPUs) > 0 {
		line("GPUDirect RDMA", n.gpuDirect())
	}
	for _, nic := range n.NICs {
		line(nicLabel, nic.ID(), nic.Driver, nic.PCI, nic.Netdev, nic.LinkLayer, nic.State, known("%g Gb/s", nic.Rate),
			known("MTU %d", nic.MTU), known("RDMA MTU %d", nic.RDMAMTU), nic.describeGID(alone),
			known("firmware %s", nic.Firmware), known("PCIe %v", ownLink(nic.PCIe, nic.PCI)))
	}
	return lines
}

// known formats a value, unless it is zero.
func known[T comparable](format string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func ownLink(links []host.PCIeLink, address string) host.PCIeMode {
	if len(links) == 0 || links[0].Device != address {
		return host.PCIeMode{}
	}
	return links[0].Now
}

func (g GPU) describePairing() string {
	if g.Pairing.NICs == nil {
		return ""
	}
	return fmt.Sprintf("paired with %s (%s)", strings.Join(g.Pairing.NICs, " and "), g.Pairing.Distance)
}

func (n NIC) describeGID(withAddress bool) string {
	switch {
	case n.GID == nil:
		return ""
	case withAddress:
		return fmt.Sprintf("GID %d (%s)", n.GID.Index, n.GID.Address)
	}
	return fmt.Sprint("GID ", n.GID.Index)
}
