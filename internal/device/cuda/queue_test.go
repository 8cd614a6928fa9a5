package cuda

import (
	"testing"
	"time"

	"epbench/internal/device"
)

// A loneQueue is rank 0 of two, with no tokens. Rank 1 is memory that the test fills.
type loneQueue struct {
	device.Queue
	flags, arrivals *device.Region
}

func openLoneQueue(t *testing.T, d *Device, patience time.Duration) loneQueue {
	t.Helper()
	q := loneQueue{flags: upload(t, d, make([]byte, 2*device.FlagStride), device.Shared), arrivals: upload(t, d, make([]byte, 4), device.Shared)}
	var err error
	q.Queue, err = d.OpenQueue(&device.QueueSetup{
		Picks: [][]int32{nil}, Owner: []int32{0}, Ranks: 2, Flags: q.flags.Addr(), Shifts: 1, WaitTimeout: patience,
	})
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	own := alloc(t, d, 4, device.Private).Addr()
	must(t, q.SetPeers([]device.QueuePeer{
		{Target: [2]device.Ptr{own, own}, Arrivals: [2]device.Ptr{own, own}, Experts: 1, Mapped: true, InDispatch: true},
		{Arrivals: [2]device.Ptr{q.arrivals.Addr(), q.arrivals.Addr()}, Flag: q.flags.Addr(), Room: 5, Mapped: true, InDispatch: true},
	}))
	return q
}

// dispatch submits steps, and returns when they fail or until says so.
func (q loneQueue) dispatch(t *testing.T, steps int, openGate bool, until func(device.QueueStatus) bool) error {
	must(t, q.Submit(device.StepGroup{StepKind: device.StepKind{Count: steps, Dispatch: true}}))
	if openGate {
		q.OpenGate(0, device.OpeningPhase)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if status, err := q.Poll(); err != nil || until(status) {
			return err
		}
	}
	t.Fatal("the queue hangs")
	return nil
}

func isIdle(status device.QueueStatus) bool { return status.Idle }

func testQueueWaitsAreBounded(t *testing.T) {
	d := open(t)
	for awaited, openGate := range map[string]bool{"for rank 1": true, "for this rank's own thread": false} {
		q := openLoneQueue(t, d, 20*time.Millisecond)
		expectError(t, q.dispatch(t, device.GroupSteps, openGate, isIdle), "gave up", awaited)
		must(t, d.Sync())
	}
}

// Close would not return within the hour if the wait went on.
func testQueueWaitsCanBeAborted(t *testing.T) {
	q := openLoneQueue(t, open(t), time.Hour)
	must(t, q.dispatch(t, 2, true, func(status device.QueueStatus) bool { return status.Waiting && status.Awaited == 1 }))
	must(t, q.Close())
}

// openQueueWithPeerAhead gives a queue that never has to wait for rank 1.
func openQueueWithPeerAhead(t *testing.T, d *Device) loneQueue {
	q := openLoneQueue(t, d, time.Hour)
	must(t, d.Write(q.flags.Addr().Add(device.FlagStride), device.AsBytes([]uint32{1000})))
	return q
}

func TestQueueDistrustsTheTimer(t *testing.T) {
	for name, rate := range map[string]string{"Stopped": "0", "Fast": "10000"} {
		emulate(t, name, func(t *testing.T) {
			q := openQueueWithPeerAhead(t, open(t))
			must(t, q.dispatch(t, device.GroupSteps, true, isIdle))
			_, err := q.Results()
			expectError(t, err, "timer cannot time")
		}, "FAKE_GPU_TIMER_RATE="+rate)
	}
}

// A slow timer would flatter every figure.
func TestQueueDistrustsASlowTimer(t *testing.T) {
	emulate(t, "Emulated", func(t *testing.T) {
		d := open(t)
		q := openQueueWithPeerAhead(t, d)
		const held = 20 * time.Millisecond
		must(t, q.dispatch(t, 1, false, func(status device.QueueStatus) bool {
			if !status.Idle && q.Rung(0, device.OpeningPhase) {
				time.Sleep(held)
				q.OpenGate(0, device.OpeningPhase)
			}
			return status.Idle
		}))
		_, err := q.Results()
		must(t, err)

		inner := q.Queue.(*queue)
		inner.state.opened = inner.state.marks[0].end - 10_000_000 // nanoseconds, and half of held
		must(t, d.Write(device.Ptr(inner.args.step.state), inner.stateBytes()))
		_, err = q.Results()
		expectError(t, err, "timer cannot time", "took at least")
	})
}

func testQueueDistrustsCounts(t *testing.T) {
	d := open(t)
	q := openQueueWithPeerAhead(t, d)
	must(t, d.Write(q.arrivals.Addr(), device.AsBytes([]uint32{5})))
	must(t, q.dispatch(t, 1, true, isIdle))
	results, err := q.Results()
	if err != nil || results[0].Rows != 5 {
		t.Fatalf("got %+v and %v, want 5 rows", results, err)
	}
	must(t, d.Write(q.arrivals.Addr(), device.AsBytes([]uint32{6})))
	expectError(t, q.dispatch(t, 1, true, isIdle), "counts from rank 1 were corrupted", "announce 6 rows", "at most 5")
}

func TestQueueRefusals(t *testing.T) {
	refuses := func(cause string) func(*testing.T) {
		return func(t *testing.T) {
			_, err := open(t).OpenQueue(&device.QueueSetup{NICWrites: true})
			expectError(t, err, cause)
		}
	}
	emulate(t, "BlockingLaunches", refuses("unset CUDA_LAUNCH_BLOCKING"), "CUDA_LAUNCH_BLOCKING=1")
	emulate(t, "NoFlush", refuses("neither order nor flush"), "FAKE_GPU_FAULTS=unordered-rdma,no-gpudirect")
}
