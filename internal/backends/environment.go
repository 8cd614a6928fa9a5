package backends

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"epbench/internal/host"
	"epbench/nixl"
)

// Steer tells the transports' libraries, through this rank's environment, which
// NICs to use and whether to keep off the paths inside a node. It must come
// before they start. The record shows the outcome among its settings.
func (p Paths) Steer(backend nixl.Backend, nics []string, networkOnly bool) error {
	settings := map[string]string{}
	if p.Uses(NIXL) && backend == nixl.UCX {
		if nics != nil {
			settings["UCX_NET_DEVICES"] = strings.Join(withPorts(nics), ",")
		}
		if networkOnly {
			var err error
			if settings["UCX_TLS"], err = withoutLocalTransports(os.Getenv("UCX_TLS")); err != nil {
				return err
			}
		}
	}
	if p.Uses(NIXL) && backend == nixl.Libfabric && networkOnly {
		settings["FI_EFA_ENABLE_SHM_TRANSFER"] = "0"
	}
	if p.Uses(NCCL) {
		if nics != nil {
			settings["NCCL_IB_HCA"] = "=" + strings.Join(withPorts(nics), ",") // = for exact names
		}
		if networkOnly {
			settings["NCCL_P2P_DISABLE"], settings["NCCL_SHM_DISABLE"] = "1", "1"
		}
	}
	var errs []error
	for name, value := range settings {
		errs = append(errs, os.Setenv(name, value))
	}
	return errors.Join(errs...)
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

// WhyUCXAvoidsRDMA is empty unless something keeps UCX off a node's RDMA ports.
func WhyUCXAvoidsRDMA() string {
	if allowed := os.Getenv("UCX_TLS"); !allowsRDMA(allowed) {
		return "UCX_TLS=" + allowed + " allows no RDMA transport"
	}
	if !host.CanUseRDMA() {
		return "no /dev/infiniband/uverbs* can be opened; in a container, pass in /dev/infiniband"
	}
	return ""
}

func allowsRDMA(allowed string) bool {
	list, avoid := strings.CutPrefix(allowed, "^")
	names := strings.Split(list, ",")
	if avoid {
		return !slices.Contains(names, "ib")
	}
	return slices.ContainsFunc(names, func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"", "all", "ib", "rc", "dc", "ud", "srd"}, family)
	})
}
