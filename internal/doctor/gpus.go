package doctor

import (
	"cmp"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/host/nvml"
)

func (s *site) readGPUs(b brief) {
	gpus := backends.FindGPUs()
	for _, gpu := range gpus.Visible {
		s.GPUs = append(s.GPUs, GPU{
			UUID: gpu.UUID, Model: gpu.Name, PCIAddress: gpu.PCIAddress, Integrated: gpu.Integrated,
			GPUDirect: gpu.GPUDirectRDMA && !gpu.Integrated, DMABuf: gpu.DMABuf,
		})
	}
	s.PeerMem = host.HasPeerMem(b.Sysfs)
	if version := host.ModuleVersion(b.Sysfs, "nvidia"); version != "" {
		s.Drivers["nvidia"] = version
	}
	if gpus.Granted != "" {
		s.find(Error, "gpu", "GPUs were granted (%s) but cannot be used: %s", gpus.Granted, gpus.WhyNone)
	}
	if gpus.Emulated {
		s.find(Warning, "gpu", "the GPUs are emulated; take the stand-ins off LD_LIBRARY_PATH to measure anything")
	}
	if len(s.GPUs) > 0 {
		s.askNVML()
	}
}

func (s *site) askNVML() {
	library, err := nvml.Open()
	if err != nil {
		s.find(Warning, "gpu", "the GPUs' firmware and health are unknown: %v", err)
		return
	}
	defer library.Close()
	if library.Driver() != "" {
		s.Drivers["nvidia"] = library.Driver()
	}
	for i, gpu := range s.GPUs {
		s.GPUs[i].Firmware = library.Firmware(gpu.UUID)
		health := library.Watch(gpu.UUID).Stop()
		if health.Lost {
			s.find(Error, "gpu", "the GPU at %s has fallen off the bus; look for its Xid in dmesg, and reboot the node", gpu.PCIAddress)
		}
		if len(health.Reasons) > 0 {
			s.find(Warning, "gpu", "the GPU at %s has its clocks held down (%s); check its cooling and power, and that no other job is on it",
				gpu.PCIAddress, strings.Join(health.Reasons, ", "))
		}
	}
}

func (s *site) judgeGPUDirect() {
	if len(s.activeNICs()) == 0 {
		return
	}
	for _, gpu := range s.GPUs {
		switch {
		case gpu.Integrated:
			s.find(Info, "gpudirect", "the %s shares the host's memory and has no GPUDirect RDMA; nothing need be done, as traffic is staged in pinned memory", gpu.Model)
		case !gpu.GPUDirect:
			s.find(Warning, "gpudirect", "the driver offers no GPUDirect RDMA on the %s, so traffic is staged through the host; use a data-centre GPU to avoid the copies", gpu.Model)
		case !gpu.DMABuf && !s.PeerMem:
			s.find(Warning, "gpudirect", "there is neither DMA-BUF nor peermem, so traffic is staged through the host; use NVIDIA's open kernel module, or modprobe nvidia-peermem")
		}
	}
}

// gpuDirect names the ways in which a NIC can reach the GPUs' memory.
func (n *Node) gpuDirect() string {
	var ways []string
	if !slices.ContainsFunc(n.GPUs, func(g GPU) bool { return !g.GPUDirect }) {
		if !slices.ContainsFunc(n.GPUs, func(g GPU) bool { return !g.DMABuf }) {
			ways = append(ways, "DMA-BUF")
		}
		if n.PeerMem {
			ways = append(ways, "peermem")
		}
	}
	return cmp.Or(strings.Join(ways, " and "), "none")
}
