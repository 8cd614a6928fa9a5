package doctor

import (
	"cmp"
	"slices"
	"strings"

	"epbench/internal/backends"
	gpudevice "epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/host/nvml"
	verbstransport "epbench/internal/transport/verbs"
)

func (s *site) readGPUs(b brief) {
	gpus := backends.FindGPUs()
	for _, gpu := range gpus.Visible {
		s.GPUs = append(s.GPUs, GPU{
			UUID: gpu.UUID, Model: gpu.Name, PCIAddress: gpu.PCIAddress, Integrated: gpu.Integrated,
			GPUDirect: backends.HasGPUDirect(gpu), DMABuf: gpu.DMABuf,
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
		s.GPUs[i].NVLinkDomain = library.NVLinkDomain(gpu.UUID)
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
		_, whyNone := backends.GPUDirectWays(gpu.info(), s.PeerMem)
		switch {
		case gpu.Integrated:
			s.find(Info, "gpudirect", "%s; nothing need be done, as the network is given pinned host memory", whyNone)
		case whyNone != "":
			s.find(Warning, "gpudirect", "%s; until then traffic is staged through the host", whyNone)
		}
	}
}

func (g GPU) info() gpudevice.Info {
	return gpudevice.Info{UUID: g.UUID, Name: g.Model, Integrated: g.Integrated, GPUDirectRDMA: g.GPUDirect, DMABuf: g.DMABuf}
}

// gpuDirect names the ways in which a NIC can reach the memory of all the GPUs.
func (n *Node) gpuDirect() string {
	common := []string{verbstransport.ViaDMABuf, verbstransport.ViaPeerMem}
	for _, gpu := range n.GPUs {
		ways, _ := backends.GPUDirectWays(gpu.info(), n.PeerMem)
		common = slices.DeleteFunc(common, func(way string) bool { return !slices.Contains(ways, way) })
	}
	return cmp.Or(strings.Replace(strings.Join(common, " and "), verbstransport.ViaDMABuf, "DMA-BUF", 1), "none")
}
