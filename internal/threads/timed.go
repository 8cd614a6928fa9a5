package threads

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"epbench/internal/clock"
)

// PauseCollector turns the garbage collector off until resume is called.
func PauseCollector() (resume func()) {
	cycles := completedCycles()
	percent := debug.SetGCPercent(-1)
	// A collection that ends while the collector is off leaves the scavenger at work for the
	// whole pause. Turning the collector off just after a normal collection stops both.
	if completedCycles() != cycles {
		debug.SetGCPercent(percent)
		runtime.GC()
		debug.SetGCPercent(-1)
	}
	// The scavenger may be part way through returning memory to the system. It would
	// finish that inside the caller's timed loop, and allocate a timer to sleep on.
	awaitOtherGoroutines()
	return func() { debug.SetGCPercent(percent) }
}

func completedCycles() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// awaitOtherGoroutines waits until only the caller wants to run, or for a short time.
func awaitOtherGoroutines() {
	const limit = 100 * time.Millisecond
	counts := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	for start := time.Now(); time.Since(start) < limit; {
		metrics.Read(counts)
		if counts[0].Value.Uint64()+counts[1].Value.Uint64() <= 1 {
			return
		}
		runtime.Gosched()
		nap(20 * time.Microsecond)
	}
}

// Allocations counts the process's allocations on Go's heap so far.
func Allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// PrepareForTiming keeps the runtime's own threads out of timed loops, provided
// that those loops use a Yielder.
var PrepareForTiming = sync.OnceFunc(func() {
	// A rank that is bound to one core has one processor. With none idle, Go's monitor
	// thread takes it from every long call into C, and so keeps waking on that core.
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	// Without spare threads, a yield might start one.
	Reserve()
})

// yieldPeriod is shorter than the 10 ms after which Go preempts a goroutine.
const yieldPeriod = 8 * time.Millisecond

// A Yielder visits Go's scheduler between steps. Otherwise the monitor thread forces
// a visit inside a step and then wakes some 60 times, which sets the p99 of short steps.
type Yielder struct{ lastPeriod time.Duration }

// YieldIfDue yields once in each period. Periods go by the time of day, so that
// all ranks yield together.
func (y *Yielder) YieldIfDue() {
	period := clock.SinceEpoch() / yieldPeriod
	if period != y.lastPeriod {
		y.lastPeriod = period
		runtime.Gosched()
	}
}
