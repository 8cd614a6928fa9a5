package nccl

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"epbench/internal/transport"
)

func payload(from, to int, step uint64, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(from), byte(to), byte(step)}).Read(data)
	return data
}

// exchange runs a round in which each pair has its own size, and checks that
// exactly those bytes arrive.
func exchange(t *testing.T, g *group, r rank, lane transport.Lane, step uint64) {
	t.Helper()
	size := func(from, to int) int64 { return []int64{0, 0, 1, 4099, slabSize}[(from+2*to+int(step))%5] }
	round := newRound(g, lane, 0, slabSize)
	round.Step = step
	for i := range round.Sends {
		s, receive := &round.Sends[i], &round.Receives[i]
		s.From.Size = size(g.rank, s.Peer)
		must(t, r.gpu.Write(r.Addr(s.From), payload(g.rank, s.Peer, step, s.From.Size)))
		must(t, r.gpu.Write(r.Addr(receive.Into), make([]byte, slabSize)))
		if lane != transport.DispatchLane {
			s.To.Size, receive.Into.Size = s.From.Size, size(receive.Peer, g.rank)
		}
	}
	must(t, r.Exchange(round))
	if idle, err := r.gpu.Idle(); !idle || err != nil {
		t.Fatalf("the round ended with work on the stream (%v)", err)
	}
	for _, receive := range round.Receives {
		got, want := make([]byte, slabSize), make([]byte, slabSize)
		copy(want, payload(receive.Peer, g.rank, step, size(receive.Peer, g.rank)))
		must(t, r.gpu.Read(got, r.Addr(receive.Into)))
		if !receive.Arrived || !bytes.Equal(got, want) {
			t.Fatalf("lane %d, step %d: wrong bytes from rank %d (arrived: %v)", lane, step, receive.Peer, receive.Arrived)
		}
	}
}

func TestSizesAndReconnecting(t *testing.T) {
	onRanks(t, 3, func(g *group) {
		r := openRank(t, g, g.rank)
		for range 2 {
			must(t, r.Connect())
			for step := range uint64(5) {
				exchange(t, g, r, transport.DispatchLane, step)
				exchange(t, g, r, transport.CombineLane, step)
			}
			must(t, r.Disconnect())
		}
	}, "NCCL_COMM_BLOCKING=0")
}

func TestRoundsAllocateNothing(t *testing.T) {
	onRanks(t, 2, func(g *group) {
		r := connectRank(t, g)
		dispatch, combine := newRound(g, transport.DispatchLane, 10, 20), newRound(g, transport.CombineLane, 10, 10)
		if n := testing.AllocsPerRun(20, func() {
			must(t, r.Exchange(dispatch))
			must(t, r.Exchange(combine))
			must(t, r.Barrier())
		}); n != 0 {
			t.Errorf("a step makes %v allocations", n)
		}
	})
}

// Ranks 0 and 1 are each other's only peers. Rank 0 posts its first round before
// rank 1 does, which would hang if Start or Poll blocked.
func TestEmptyRoundsWaitWithoutBlocking(t *testing.T) {
	for name, lane := range map[string]transport.Lane{"Exact": transport.BarrierLane, "SizesFirst": transport.DispatchLane} {
		t.Run(name, func(t *testing.T) {
			onRanks(t, 3, func(g *group) {
				m, err := Open(transport.Env{Group: g, Device: openGPU(t, g.rank), Peers: [][]int{{1}, {0}, nil}[g.rank]})
				must(t, err)
				must(t, m.Connect())
				if g.rank == 1 {
					g.await("polled")
				}
				round := transport.NewRound(lane, g)
				must(t, m.Start(&round))
				for polls, done := 0, false; !done; polls++ {
					if g.rank == 0 && polls == 10 {
						must(t, g.publish("polled", nil))
					}
					done, err = m.Poll(&round)
					must(t, err)
					if g.rank == 0 && polls < 10 && done {
						t.Fatal("a signal arrived before it was sent")
					}
				}
				for _, r := range round.Receives {
					if r.Arrived != (r.Peer+g.rank == 1) {
						t.Errorf("rank %d arrived: %v", r.Peer, r.Arrived)
					}
				}
				must(t, m.Close())
			})
		})
	}
}

func TestBadRoundsAreRefusedBeforeNCCLSeesThem(t *testing.T) {
	onRanks(t, 2, func(g *group) {
		r := openRank(t, g, g.rank)
		expectError(t, r.Barrier(), "not connected")
		must(t, r.Connect())
		expectError(t, r.Exchange(newRound(g, transport.CombineLane, 4, 8)), "4 bytes", "expects 8")
		expectError(t, r.Exchange(newRound(g, transport.DispatchLane, 9, 8)), "9 bytes", "expects 8")
		expectError(t, r.Exchange(newRound(g, transport.DispatchLane, 8, 3*slabSize)), "exceed window 2")
		round := newRound(g, transport.CombineLane, 8, 8)
		round.Sends[0].From.Window = transport.SignalWindow
		expectError(t, r.Exchange(round), "host memory")
		must(t, r.Barrier())
	})
}

// Rank 0 finds the fault, and rank 1 is left waiting until its group gives up.
// Both must be able to start afresh.
func TestFailedRounds(t *testing.T) {
	for name, c := range map[string]struct {
		lane transport.Lane
		want []string
	}{
		"AsynchronousError": {transport.CombineLane, []string{"rank 1 sends 16 bytes, and rank 0 expects 8", "invalid usage"}},
		"TooMuchAnnounced":  {transport.DispatchLane, []string{"rank 1 announces 16 bytes", "room for 8"}},
	} {
		t.Run(name, func(t *testing.T) {
			onRanks(t, 2, func(g *group) {
				r := connectRank(t, g)
				patient, round := g.onWaiting, newRound(g, c.lane, 16, 16)
				if g.rank == 0 {
					round.Receives[0].Into.Size = 8
					expectError(t, r.Exchange(round), c.want...)
					must(t, g.publish("failed", nil))
				} else {
					g.onWaiting = g.failOnceThereIs("failed")
					if err := r.Exchange(round); !errors.Is(err, errGaveUp) {
						t.Fatalf("got the error %v", err)
					}
				}
				expectError(t, r.Barrier(), "unfinished")
				must(t, r.Disconnect())
				g.onWaiting = patient
				must(t, r.Connect())
				exchange(t, g, r, c.lane, 1)
			})
		})
	}
}
