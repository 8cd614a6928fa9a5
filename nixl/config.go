package nixl

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// Config describes an agent.
type Config struct {
	// Rank is how peers know the agent. A replacement may take the same rank.
	Rank    int
	Backend Backend
	// Devices keeps UCX to port 1 of these RDMA devices, such as mlx5_0, in
	// place of UCX_NET_DEVICES.
	Devices []string
	// Etcd is needed for Publish and Fetch. If it is nil the agent contacts no
	// etcd, whatever NIXL_ETCD_ENDPOINTS says.
	Etcd *Etcd
}

func (c Config) check() error {
	if !validRank(c.Rank) {
		return fmt.Errorf("%d is not a rank", c.Rank)
	}
	if c.Backend != UCX && c.Backend != Libfabric {
		return fmt.Errorf("unknown NIXL backend %q; choose %s or %s", c.Backend, UCX, Libfabric)
	}
	if len(c.Devices) > 0 && c.Backend != UCX {
		return fmt.Errorf("NIXL's %s backend chooses its own devices; name none", c.Backend)
	}
	for _, device := range c.Devices {
		if device == "" || strings.ContainsAny(device, ":, \x00") {
			return fmt.Errorf("%q is not a bare device name like mlx5_0; to choose a port, set UCX_NET_DEVICES instead", device)
		}
	}
	if e := c.Etcd; e != nil && (e.Endpoints == "" || e.Prefix == "" || e.Timeout <= 0) {
		return errors.New("etcd needs endpoints, a key prefix and a timeout")
	}
	return nil
}

func validRank(rank int) bool { return rank >= 0 && rank <= math.MaxInt32 }
