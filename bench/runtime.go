package bench

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"epbench/internal/threads"
)

// settleRuntime keeps Go's own threads out of the clock, with [worker.yieldIfDue].
var settleRuntime = sync.OnceFunc(func() {
	// Bound to one core, a rank has one processor. With none idle, Go's monitor thread
	// takes it from every long call into C, and so keeps waking on that core.
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	threads.Reserve() // or a yield might start one
})

// yieldPeriod is short of the 10 ms after which Go preempts a goroutine.
const yieldPeriod = 8 * time.Millisecond

// yieldIfDue visits Go's scheduler between steps. Otherwise the monitor thread forces
// that inside one and then wakes some 60 times, which sets the p99 of short steps.
// It goes by the time of day, so that ranks yield together.
func (w *worker) yieldIfDue() {
	if period := (started.UnixNano() + int64(clock())) / int64(yieldPeriod); period != w.yielded {
		w.yielded = period
		runtime.Gosched()
	}
}

func pauseCollector() (resume func()) {
	percent := debug.SetGCPercent(-1)
	return func() { debug.SetGCPercent(percent) }
}

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
