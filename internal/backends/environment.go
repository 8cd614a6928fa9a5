package backends

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"epbench/nixl"
)

// Steering is what a rank wants of the transports' libraries.
type Steering struct {
	Backend nixl.Backend
	// NICs are the rank's own, and NodeNICs those of all its node's ranks. Nil leaves the choice to the libraries.
	NICs, NodeNICs []string
	// NetworkOnly keeps the libraries off the paths inside a node.
	NetworkOnly bool
	OnGPU       bool
	// PostingGPU is the ordinal of a GPU whose kernels post to the NICs themselves, or nil.
	PostingGPU *int
	// ZeroCopy makes a write fail if UCX would have to emulate it with copies and messages.
	ZeroCopy bool
}

// Steer tells the transports' libraries what is wanted, through this rank's environment.
// It must come before they start. The record shows the outcome among its settings.
func (p Paths) Steer(s Steering) error {
	settings := map[string]string{}
	if p.Uses(NIXL) && s.Backend == nixl.UCX {
		if s.NICs != nil {
			settings["UCX_NET_DEVICES"] = strings.Join(s.ucxDevices(), ",")
		}
		// UCX fills this cache from hooks that need CUDA's runtime, and takes whatever is
		// not in it for host memory. Without the cache it asks the driver.
		if s.OnGPU && os.Getenv(memoryTypeCache) == "" {
			settings[memoryTypeCache] = "n"
		}
		if s.ZeroCopy && os.Getenv(putEmulation) == "" {
			settings[putEmulation] = "n"
		}
		if s.NetworkOnly {
			var err error
			if settings["UCX_TLS"], err = withoutLocalTransports(os.Getenv("UCX_TLS")); err != nil {
				return err
			}
		}
	}
	if p.Uses(NIXL) && s.Backend == nixl.Libfabric && s.NetworkOnly {
		settings["FI_EFA_ENABLE_SHM_TRANSFER"] = "0"
	}
	if p.Uses(NCCL) {
		// NCCL merges the topologies of a node's ranks, and knows a NIC by its place in the
		// rank's list. So all must have the same list.
		if s.NodeNICs != nil {
			settings["NCCL_IB_HCA"] = "=" + strings.Join(withPorts(s.NodeNICs), ",") // = for exact names
		}
		if s.NetworkOnly {
			settings["NCCL_P2P_DISABLE"], settings["NCCL_SHM_DISABLE"] = "1", "1"
		}
	}
	var errs []error
	for name, value := range settings {
		errs = append(errs, os.Setenv(name, value))
	}
	return errors.Join(errs...)
}

// ucxDevices names the rank's NICs for UCX. Its transport for kernels, rc_gda, makes a further
// device of each pair of a GPU and a NIC, and the NIC's own name does not select that.
func (s Steering) ucxDevices() []string {
	devices := withPorts(s.NICs)
	if s.PostingGPU != nil {
		for _, nic := range withPorts(s.NICs) {
			devices = append(devices, fmt.Sprintf("cuda%d-%s", *s.PostingGPU, nic))
		}
	}
	return devices
}

func withPorts(nics []string) (named []string) {
	for _, nic := range nics {
		if !strings.Contains(nic, ":") {
			nic += ":1"
		}
		named = append(named, nic)
	}
	return named
}

// withoutLocalTransports narrows a UCX_TLS, which lists the transports to use
// or, after ^, those to avoid. It never allows one that the user did not.
func withoutLocalTransports(allowed string) (string, error) {
	const avoid = "sm,cuda_ipc"
	if allowed == "" || allowed == "all" {
		return "^" + avoid, nil
	}
	if strings.HasPrefix(allowed, "^") {
		return allowed + "," + avoid, nil
	}
	local := []string{"sm", "shm", "mm", "posix", "sysv", "xpmem", "cma", "knem", "cuda_ipc"}
	names := slices.DeleteFunc(strings.Split(allowed, ","), func(name string) bool { return slices.Contains(local, name) })
	if i := slices.Index(names, "cuda"); i >= 0 {
		names[i] = "cuda_copy"
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains([]string{"self", "cuda_copy", "gdr_copy"}, name) }) {
		return "", fmt.Errorf("--nvlink-backend=none needs a network transport, and UCX_TLS=%s allows none", allowed)
	}
	return strings.Join(names, ","), nil
}
