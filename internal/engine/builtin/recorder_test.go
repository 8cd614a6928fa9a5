package builtin

import (
	"runtime"
	"testing"
	"time"

	"epbench/internal/clock"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/quantile"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// A freezer stops its rank once, after it has posted its third combine.
type freezer struct {
	*engine.Recorder
	freeze time.Duration
}

func (f *freezer) Polled(round *transport.Round, done bool) {
	f.Recorder.Polled(round, done)
	if round.Lane == transport.CombineLane && round.Step == 3 {
		time.Sleep(f.freeze)
		f.freeze = 0
	}
}

// A rank that freezes after it has sent everything has the only long step 2, and its peer the only long step 3.
func TestOnlyTheFrozenRankPauses(t *testing.T) {
	const steps, freeze = 5, time.Second
	t.Parallel()
	var recorders [2]*engine.Recorder
	g := everyExpert
	g.mapped = true
	_, err := g.run(t, func(r *testRank) error {
		recorder := engine.NewRecorder(r.x.fabric, steps, true)
		recorders[r.rank] = recorder
		r.x.fabric.Observer = &freezer{recorder, time.Duration(r.rank) * freeze}
		loop := engine.HostLoop{Halves: r.x}
		return loop.Run(engine.Steps{Count: steps, Dispatch: true, Combine: true, Recorder: recorder}, engine.NewTimes(steps, len(r.x.pool.Routings)))
	})
	if err != nil {
		t.Fatal(err)
	}
	waiter, frozen := recorders[0], recorders[1]
	if frozen.Pauses[2] < freeze || waiter.Pauses[3] > freeze/2 {
		t.Errorf("the frozen rank paused for %v, and its peer for %v", frozen.Pauses, waiter.Pauses)
	}
	if wait := waiter.Spans[3].Dispatch; wait.WaitEnd-wait.WaitStart < freeze/2 || wait.WaitStart < wait.Start || wait.WaitEnd > wait.End {
		t.Errorf("the peer's next dispatch is %+v", wait)
	}
}

// BenchmarkRecorder gives the time of one-token steps with a Recorder over that without, for `make bench`.
// The two take turns in the same ranks, and each batch is timed whole, so that work between steps counts too.
func BenchmarkRecorder(b *testing.B) {
	const pairs, steps = 2000, 50
	shape := workload.Shape{Tokens: []int{1, 1}, Hidden: 7168, TopK: 8, Experts: 72}
	var ratios, plainMicros []float64
	_, err := rig{work: workload.Workload{Seed: 1, Shape: shape}, dtype: device.FP8, mapped: true}.run(b, func(r *testRank) error {
		runtime.LockOSThread()
		r.spins = true
		loop, times := engine.HostLoop{Halves: r.x}, engine.NewTimes(steps, len(r.x.pool.Routings))
		recorder := engine.NewRecorder(r.x.fabric, steps, false)
		for pair := range pairs {
			var micros [2]float64
			for turn := range 2 {
				batch := engine.Steps{Count: steps, Dispatch: true, Combine: true}
				r.x.fabric.Observer = nil
				recorded := (pair + turn) % 2
				if recorded == 1 {
					batch.Recorder = recorder
					r.x.fabric.Observer = recorder
				}
				start := clock.Now()
				if err := loop.Run(batch, times); err != nil {
					return err
				}
				micros[recorded] = clock.Micros(clock.Now()-start) / steps
			}
			if r.rank == 0 {
				ratios = append(ratios, micros[1]/micros[0])
				plainMicros = append(plainMicros, micros[0])
			}
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(quantile.UpperMedian(ratios), "ratio")
	b.ReportMetric(quantile.Median(plainMicros), "us/step")
}
