package nixl

import (
	"errors"
	"fmt"
	"math"
)

// Config describes an agent.
type Config struct {
	// Rank is how peers know the agent. A replacement may take the same rank.
	Rank    int
	Backend Backend
	// Etcd is needed for Publish and Fetch. If it is nil the agent contacts no
	// etcd, whatever NIXL_ETCD_ENDPOINTS says.
	Etcd *Etcd
	// NeverBlock keeps a write to a peer that cannot be reached from blocking
	// while TCP connects. UCX warns that it may cost resets in a large job.
	NeverBlock bool
}

func (c Config) check() error {
	if !validRank(c.Rank) {
		return fmt.Errorf("%d is not a rank", c.Rank)
	}
	if c.Backend != UCX && c.Backend != Libfabric {
		return fmt.Errorf("unknown NIXL backend %q; choose %s or %s", c.Backend, UCX, Libfabric)
	}
	if e := c.Etcd; e != nil && (e.Endpoints == "" || e.Prefix == "" || e.Timeout <= 0) {
		return errors.New("etcd needs endpoints, a key prefix and a timeout")
	}
	return nil
}

func validRank(rank int) bool { return rank >= 0 && rank <= math.MaxInt32 }
