package nixl

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"epbench/internal/dl"
)

// A Backend is the NIXL plugin that carries the traffic. Agents with different
// backends cannot talk.
type Backend string

const (
	// UCX serves InfiniBand, RoCE, shared memory and TCP.
	UCX Backend = "UCX"
	// Libfabric serves AWS's EFA, on which UCX would fall back to TCP.
	Libfabric Backend = "LIBFABRIC"
)

// ChooseBackend picks the backend for the hardware described under sysfs (/sys
// if empty), and gives its evidence as a sentence. It does not load NIXL.
func ChooseBackend(sysfs string) (backend Backend, evidence string) {
	sysfs = cmp.Or(sysfs, "/sys")
	if interfaces := dl.Glob(sysfs, "class/net/efa*"); len(interfaces) > 0 {
		return Libfabric, fmt.Sprintf("%s is an EFA network interface", filepath.Base(interfaces[0]))
	}

	// A container sees the RDMA device, but not its network interface.
	var others, unreadable []string
	for _, device := range dl.Glob(sysfs, "class/infiniband/*") {
		name := filepath.Base(device)
		driver, err := filepath.EvalSymlinks(filepath.Join(device, "device", "driver"))
		switch {
		case err != nil:
			unreadable = append(unreadable, name)
		case filepath.Base(driver) == "efa":
			return Libfabric, fmt.Sprintf("RDMA device %s has the efa driver", name)
		default:
			others = append(others, name)
		}
	}
	switch {
	case len(others) > 0:
		evidence = "no RDMA device is an EFA: " + strings.Join(others, ", ")
	case len(unreadable) > 0:
		evidence = "no RDMA device is known to be an EFA"
	default:
		evidence = "there is no RDMA device in " + filepath.Join(sysfs, "class", "infiniband")
	}
	if len(unreadable) > 0 {
		evidence += fmt.Sprintf(" (the driver of %s cannot be read)", strings.Join(unreadable, ", "))
	}
	return UCX, evidence
}
