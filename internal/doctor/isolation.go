package doctor

import (
	"runtime"
	"slices"

	"epbench/internal/host"
	"epbench/internal/lists"
)

// judgeIsolation looks at what sends GPUDirect's traffic by way of the CPU: ACS on the
// switches, and an IOMMU that translates. Without such GPUs neither does any harm.
func (s *site) judgeIsolation(sysfs string) {
	var gpus, nics []string
	for _, gpu := range s.GPUs {
		if gpu.GPUDirect {
			gpus = append(gpus, gpu.PCIAddress)
		}
	}
	for _, nic := range s.activeNICs() {
		nics = append(nics, nic.PCI)
	}
	s.judgeIOMMU(sysfs, gpus, nics)
	s.judgeACS(sysfs, gpus, nics)
}

func (s *site) judgeIOMMU(sysfs string, gpus, nics []string) {
	var translated []string
	for _, address := range slices.Concat(gpus, nics) {
		if mode := host.IOMMUMode(sysfs, address); mode == "DMA" || mode == "DMA-FQ" {
			translated = lists.AppendNew(translated, address)
		}
	}
	if translated == nil {
		return
	}
	// NVIDIA's Arm servers are meant to run with their IOMMU translating.
	severity := Info
	if gpus != nil && nics != nil && runtime.GOARCH == "amd64" {
		severity = Warning
	}
	s.find(severity, "iommu", "the IOMMU translates the DMA of %s, which can slow or break GPUDirect RDMA; "+
		"on x86 outside a virtual machine, boot with iommu=pt", lists.JoinFew(translated, ", ", 4))
}

func (s *site) judgeACS(sysfs string, gpus, nics []string) {
	const advice = "unless the node runs virtual machines, turn ACS off in the BIOS or with setpci"
	var redirecting, harmful []string
	unread := map[string]bool{}
	for _, address := range slices.Concat(gpus, nics) {
		ports, known := host.RedirectingPorts(sysfs, address)
		unread[address] = !known
		for _, port := range ports {
			redirecting = lists.AppendNew(redirecting, port)
		}
	}
	for _, gpu := range gpus {
		for _, nic := range nics {
			if !host.SharesSwitch(sysfs, gpu, nic) {
				continue
			}
			aboveGPU, _ := host.RedirectingPorts(sysfs, gpu)
			aboveNIC, _ := host.RedirectingPorts(sysfs, nic)
			// A port that is above both is not on the way from one to the other.
			between := !slices.Equal(aboveGPU, aboveNIC)
			if between || (unread[gpu] || unread[nic]) && host.Isolated(sysfs, gpu, nic) {
				harmful = lists.AppendNew(harmful, gpu)
			}
		}
	}
	switch {
	case harmful != nil:
		s.find(Warning, "acs", "PCIe ACS sends traffic between the GPU at %s and the NIC on its switch through the CPU, "+
			"which slows or breaks GPUDirect RDMA; %s", lists.JoinFew(harmful, ", ", 4), advice)
	case redirecting != nil:
		s.find(Info, "acs", "PCIe ACS redirects peer-to-peer traffic at %s, though not between a GPU and a NIC that this job has; "+
			"for GPUDirect through those ports, and %s", lists.JoinFew(redirecting, ", ", 4), advice)
	}
}
