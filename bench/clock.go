package bench

import (
	"runtime"
	"runtime/debug"
	"time"
)

var started = time.Now()

// clock reads only the monotonic clock, which costs half of what time.Now does.
func clock() time.Duration { return time.Since(started) }

func pauseCollector() (resume func()) {
	percent := debug.SetGCPercent(-1)
	return func() { debug.SetGCPercent(percent) }
}

// keepSpareProcessor matters to a rank that is bound to one core. With no idle
// processor, Go's monitor thread takes the only one from every long call into C,
// and so keeps waking every 20 µs, on that core and inside the clock.
func keepSpareProcessor() { runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) }

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
