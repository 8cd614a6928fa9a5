package backends

import (
	"fmt"

	"epbench/internal/device"
	verbstransport "epbench/internal/transport/verbs"
)

// HasGPUDirect says whether a NIC could reach a GPU's memory, given the right kernel modules.
func HasGPUDirect(gpu device.Info) bool { return gpu.GPUDirectRDMA && !gpu.Integrated }

// GPUDirectWays lists the ways in which a NIC can reach a GPU's memory, best first, or
// says why there is none. PeerMem says whether the node has that kernel module.
func GPUDirectWays(gpu device.Info, peerMem bool) (ways []string, whyNone string) {
	switch {
	case gpu.Integrated:
		return nil, fmt.Sprintf("the %s shares the host's memory and has no GPUDirect RDMA", gpu.Name)
	case !gpu.GPUDirectRDMA:
		return nil, "the driver offers no GPUDirect RDMA on the " + gpu.Name + "; use a data-centre GPU"
	case !gpu.DMABuf && !peerMem:
		return nil, "there is neither DMA-BUF nor peermem; use NVIDIA's open kernel module, or modprobe nvidia-peermem"
	}
	if gpu.DMABuf {
		ways = append(ways, verbstransport.ViaDMABuf)
	}
	if peerMem {
		ways = append(ways, verbstransport.ViaPeerMem)
	}
	return ways, ""
}
