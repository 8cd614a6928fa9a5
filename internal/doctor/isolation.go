package doctor

import (
	"runtime"
	"slices"

	"epbench/internal/host"
	"epbench/internal/lists"
)

// checkIsolation looks at what sends GPUDirect's traffic by way of the CPU: ACS on the
// switches, and an IOMMU that translates. Without such GPUs neither does any harm.
func (s *survey) checkIsolation(sysfs string) {
	var gpus, nics []string
	for _, gpu := range s.GPUs {
		if gpu.GPUDirect {
			gpus = append(gpus, gpu.PCIAddress)
		}
	}
	for _, nic := range s.activeNICs() {
		nics = append(nics, nic.PCI)
	}
	s.checkIOMMU(sysfs, gpus, nics)
	s.checkACS(sysfs, gpus, nics)
}

func (s *survey) checkIOMMU(sysfs string, gpus, nics []string) {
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
	s.addf(severity, "iommu", "the IOMMU translates the DMA of %s, which can slow or break GPUDirect RDMA; "+
		"on x86 outside a virtual machine, boot with iommu=pt", lists.JoinFew(translated, ", ", 4))
}

func (s *survey) checkACS(sysfs string, gpus, nics []string) {
	const advice = "turn ACS off in the BIOS or with setpci, unless the node runs virtual machines"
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
		s.addf(Warning, "acs", "PCIe ACS sends traffic between the GPU at %s and the NIC on its switch through the CPU, "+
			"which slows or breaks GPUDirect RDMA; %s", lists.JoinFew(harmful, ", ", 4), advice)
	case redirecting != nil:
		s.addf(Info, "acs", "PCIe ACS redirects peer-to-peer traffic at %s, but not between this job's GPUs and NICs; "+
			"to use GPUDirect through those ports, %s", lists.JoinFew(redirecting, ", ", 4), advice)
	}
}
