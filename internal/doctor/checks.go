package doctor

import (
	"slices"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/nixl"
)

func checkLibraries(n *Node, b brief) {
	n.Libraries = backends.FindLibraries(backends.TransportNames()...)
	n.Libraries[backends.MPI] = b.MPI
}

func checkNICs(n *Node, b brief) {
	nics, err := host.NICs(b.Sysfs)
	n.NICs = append(n.NICs, nics...)
	switch {
	case err != nil:
		n.find(Warning, "rdma", "%v", err)
	case len(nics) == 0:
		n.find(Info, "rdma", "there is no RDMA device, so traffic between nodes goes over TCP; in a container, pass in /dev/infiniband")
	}
	if why := backends.WhyUCXAvoidsRDMA(); why != "" && slices.ContainsFunc(nics, host.NIC.Active) {
		n.find(Warning, "rdma", "NIXL cannot use the RDMA ports: %s", why)
	}
	for _, nic := range nics {
		if nic.State != "" && !nic.Active() {
			n.find(Warning, "rdma", "%s is %s; if it should carry traffic, check its cable and its switch port", nic.ID(), nic.State)
		}
	}
}

func checkGPUs(n *Node, _ brief) {
	gpus := backends.FindGPUs()
	for _, gpu := range gpus.Visible {
		n.GPUs = append(n.GPUs, GPU{gpu.UUID, gpu.Name, gpu.PCIAddress, gpu.GPUDirectRDMA})
	}
	if gpus.Granted != "" {
		n.find(Error, "gpu", "GPUs were granted (%s) but cannot be used: %s", gpus.Granted, gpus.WhyNone)
	}
	if gpus.Emulated {
		n.find(Warning, "gpu", "the GPUs are emulated; take the stand-ins off LD_LIBRARY_PATH to measure anything")
	}
}

// checkNIXL starts the backend, since a plugin can be there and still not load.
func checkNIXL(n *Node, b brief) {
	n.NIXLBackend, n.NIXLEvidence = nixl.ChooseBackend(b.Sysfs)
	library, err := nixl.Open()
	if err != nil {
		n.find(Info, "nixl", "--transport=auto will pass over NIXL: %v", err)
		return
	}
	agent, err := library.NewAgent(nixl.Config{Backend: n.NIXLBackend})
	if err == nil {
		err = agent.Close()
	}
	if err != nil {
		n.find(Warning, "nixl", "%v", err)
	}
}
