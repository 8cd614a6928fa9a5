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

func (s *survey) readGPUs(options probeOptions) {
	gpus := backends.FindGPUs()
	for _, gpu := range gpus.Visible {
		s.GPUs = append(s.GPUs, GPU{
			UUID: gpu.UUID, Model: gpu.Name, PCIAddress: gpu.PCIAddress, Integrated: gpu.Integrated,
			GPUDirect: backends.HasGPUDirect(gpu), DMABuf: gpu.DMABuf,
		})
	}
	s.PeerMem = host.HasPeerMem(options.Sysfs)
	if version := host.ModuleVersion(options.Sysfs, "nvidia"); version != "" {
		s.Drivers["nvidia"] = version
	}
	if gpus.Granted != "" {
		s.addf(Error, "gpu", "GPUs were granted (%s) but cannot be used: %s", gpus.Granted, gpus.WhyNone)
	}
	if gpus.Emulated {
		s.addf(Warning, "gpu", "the GPUs are emulated; remove the stand-in driver from LD_LIBRARY_PATH to measure real GPUs")
	}
	if len(s.GPUs) > 0 {
		s.askNVML()
	}
}

func (s *survey) askNVML() {
	library, err := nvml.Open()
	if err != nil {
		s.addf(Warning, "gpu", "the GPUs' firmware and health are unknown: %v", err)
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
			s.addf(Error, "gpu", "the GPU at %s has fallen off the bus; look for its Xid in dmesg, and reboot the node", gpu.PCIAddress)
		}
		if len(health.Reasons) > 0 {
			s.addf(Warning, "gpu", "the GPU at %s is throttled (%s); check its cooling and power, and that no other job is on it",
				gpu.PCIAddress, strings.Join(health.Reasons, ", "))
		}
	}
}

func (s *survey) checkGPUDirect() {
	if len(s.activeNICs()) == 0 {
		return
	}
	for _, gpu := range s.GPUs {
		_, whyNone := backends.GPUDirectWays(gpu.info(), s.PeerMem)
		switch {
		case gpu.Integrated:
			s.addf(Info, "gpudirect", "%s; no action is needed, as the NIC uses pinned host memory instead", whyNone)
		case whyNone != "":
			s.addf(Warning, "gpudirect", "%s; until then traffic is staged through the host", whyNone)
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
