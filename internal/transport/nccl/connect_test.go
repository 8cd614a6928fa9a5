package nccl

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"epbench/internal/transport"
)

var errGaveUp = errors.New("gave up")

func (g *group) failOnceThereIs(name string) func() error {
	return func() error {
		if _, err := os.Stat(filepath.Join(g.folder, name)); err == nil {
			return errGaveUp
		}
		return nil
	}
}

func TestNeedsCUDA(t *testing.T) {
	_, err := Open(transport.Env{})
	expectError(t, err, "nccl needs --device=cuda")
}

// NCCL would fail differently if it were asked for an id.
func TestSharedGPU(t *testing.T) {
	onRanks(t, 3, func(g *group) {
		expectError(t, openRank(t, g, g.rank%2).Connect(), "ranks 0 and 2 share GPU-", "--transport")
	}, "FAKE_GPU_FAULTS=no-nccl-network")
}

func TestMixedVersions(t *testing.T) {
	onRanks(t, 2, func(g *group) {
		t.Setenv("FAKE_NCCL_VERSION", []string{"21805", "23007"}[g.rank])
		expectError(t, openRank(t, g, g.rank).Connect(), "rank 0 has NCCL 2.18.5 and rank 1 has 2.30.7")
	})
}

func TestAllRanksHearThatRankZeroHasNoNetwork(t *testing.T) {
	onRanks(t, 2, func(g *group) {
		expectError(t, openRank(t, g, g.rank).Connect(), "on rank 0", "no socket interface found", "NCCL_SOCKET_IFNAME")
	}, "FAKE_GPU_FAULTS=no-nccl-network")
}

// Rank 1 stops after each stage in turn, and rank 0's group must be able to end
// the wait, after which rank 0 can release everything.
func TestWaitingForASilentRank(t *testing.T) {
	for stages, name := range []string{"Joining", "Greeting", "InARound", "Leaving"} {
		t.Run(name, func(t *testing.T) {
			onRanks(t, 2, func(g *group) {
				if g.rank == 1 {
					stopAfter(t, g, stages)
					return
				}
				t.Cleanup(func() { must(t, g.publish("released", nil)) })
				r := openRank(t, g, 0)
				waits, giveUp := 0, g.failOnceThereIs("stopped")
				g.onWaiting = func() error {
					if giveUp() != nil {
						if waits++; waits > 50 {
							return errGaveUp
						}
					}
					return nil
				}
				err := r.Connect()
				if name == "Leaving" {
					must(t, err)
					err = r.Disconnect()
				}
				if !errors.Is(err, errGaveUp) {
					t.Fatalf("got the error %v", err)
				}
			})
		})
	}
}

func stopAfter(t *testing.T, g *group, stages int) {
	opened, err := Open(transport.Env{Group: g, Device: openGPU(t, 1), Peers: []int{0}})
	must(t, err)
	m := opened.(*messages)
	must(t, m.checkRanks())
	id, err := m.shareID()
	must(t, err)
	var comm *communicator
	if stages > 0 {
		comm, err = join(id, 1, 2)
		must(t, err)
	}
	if stages > 1 {
		must(t, m.warmUpConnections(comm))
	}
	if stages > 2 {
		round := transport.NewRound(transport.BarrierLane, g)
		must(t, m.Start(&round))
		must(t, m.device.Sync())
	}
	must(t, g.publish("stopped", nil))
	g.await("released")
}
