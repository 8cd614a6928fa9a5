package nixl

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

const row = 7408

func TestWritesArriveWhole(t *testing.T) {
	overEachPath(t, func(t *testing.T) {
		e, r := startPair(t)
		for _, size := range []int64{0, 1, row, 128*row + 5, 0, spanSize} {
			for _, piece := range []int64{0, row, spanSize + 1} {
				e.roundTrip(t, r, size, piece)
			}
		}
	})
}

// A descriptor must lie in one registration, so only a cut write can span two.
func TestPiecesAreDescriptors(t *testing.T) {
	e, r := startEnd(t, Config{Backend: UCX}), startEcho(t, Config{Rank: 1, Backend: UCX})
	must(t, e.Deregister(e.outbox()))
	must(t, e.Register(e.outbox(), row))
	must(t, e.Register(e.outbox().Add(row), 2*spanSize-row))
	e.meet(t, r)
	wantError(t, e.Post([]Write{e.writeTo(r, 2*row, 0)}), "peer 1", "not inside registered memory")
	e.roundTrip(t, r, 2*row, row)
}

func TestBatchGoesOnPastFailures(t *testing.T) {
	e, first := startPair(t)
	second := startEcho(t, Config{Rank: 12, Backend: UCX})
	e.meet(t, second)
	good := []Write{e.writeTo(first, row, 0), e.writeTo(second, 0, 0), e.writeTo(second, row, 0)}
	absent, outside := good[0], good[0]
	absent.Peer = 7
	outside.Remote = outside.Remote.Add(spanSize)

	wantError(t, e.Post(append([]Write{absent, outside, {Peer: 8}}, good...)), "peer 7", "write 7408 bytes", "not connected")
	// The other failures come one a poll, with whatever has arrived meanwhile.
	for _, want := range []string{"peer 1: write 7408 bytes: the source or the destination", "peer 8: notify: not connected"} {
		arrived, _, err := e.Poll()
		wantError(t, err, want)
		for _, n := range arrived {
			good = slices.DeleteFunc(good, func(w Write) bool { return w.Note == n.Note })
		}
	}
	e.await(t, good...)
}

func TestWarmStepsAllocateAndLeakNothing(t *testing.T) {
	e, r := startPair(t)
	batch := make([]Write, 2)
	step := func() {
		batch[0], batch[1] = e.writeTo(r, 1000, 100), e.writeTo(r, 0, 0)
		if err := e.Post(batch); err != nil {
			t.Fatal(err)
		}
		e.await(t, batch...)
	}
	if allocations := testing.AllocsPerRun(1000, step); allocations != 0 {
		t.Errorf("a step allocates %v times", allocations)
	}
	testenv.Slow(t)
	before := usageOf(t, os.Getpid())
	for range 50_000 { // the smallest leak, 32 bytes a step, would be 1.5 MiB
		step()
	}
	if after := usageOf(t, os.Getpid()); after.anonymousKiB > before.anonymousKiB+768 {
		t.Errorf("usage grew from %+v to %+v", before, after)
	}
}

// freeze stops a process, and waits until it has stopped.
func freeze(t *testing.T, process *os.Process) {
	t.Helper()
	must(t, process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
}

func TestPeerKilledInMidTransfer(t *testing.T) {
	testenv.Slow(t)
	overEachPath(t, func(t *testing.T) {
		e, r := startPair(t)
		e.roundTrip(t, r, row, 0)
		freeze(t, r.process)
		batch := []Write{e.writeTo(r, spanSize, row)}
		must(t, e.Post(batch))
		must(t, r.process.Kill())

		killed := time.Now()
		var err error
		for unfinished := 0; err == nil && time.Since(killed) < patience; yield() {
			if _, unfinished, err = e.Poll(); err == nil && unfinished == 0 {
				err = e.Post(batch)
			}
		}
		t.Logf("after %v: %v", time.Since(killed), err)
		if failure, ok := errors.AsType[*PeerError](err); !ok || failure.Peer != 1 {
			t.Fatalf("got %v, want an error that names peer 1", err)
		}
		wantError(t, err, "has died")

		must(t, e.Disconnect(1))
		replacement := startEcho(t, r.config)
		e.meet(t, replacement)
		e.roundTrip(t, replacement, spanSize, 0)
	})
}

func TestAbandonWritesToFrozenPeer(t *testing.T) {
	testenv.Slow(t)
	for name, abandon := range map[string]func(*end) error{
		"disconnect": func(e *end) error { return e.Disconnect(1) },
		"close":      func(e *end) error { return e.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			overEachPath(t, func(t *testing.T) {
				e, r := startPair(t)
				e.roundTrip(t, r, row, 0)
				freeze(t, r.process)
				defer func() { must(t, r.process.Kill()) }()
				must(t, e.Post([]Write{e.writeTo(r, spanSize, row)}))
				if os.Getenv("UCX_TLS") == "tcp" && len(e.sends()) != 1 {
					t.Errorf("%d writes are unfinished, want 1", len(e.sends()))
				}
				must(t, abandon(e))
				if len(e.sends()) != 0 || e.connected(1) {
					t.Error("the peer is not forgotten")
				}
			})
		})
	}
}

// BenchmarkRoundTrip times a write and a reply of the same size.
func BenchmarkRoundTrip(b *testing.B) {
	e, r := startPair(b)
	e.roundTrip(b, r, spanSize, 0)
	for _, c := range []struct{ size, piece int64 }{{0, 0}, {row, 0}, {128 * row, 0}, {128 * row, row}, {4 << 20, 0}, {8 << 20, 0}} {
		b.Run(fmt.Sprintf("size=%d/piece=%d", c.size, c.piece), func(b *testing.B) {
			batch := []Write{e.writeTo(r, c.size, c.piece)}
			b.SetBytes(2 * c.size)
			for b.Loop() {
				must(b, e.Post(batch))
				e.await(b, batch...)
			}
		})
	}
}
