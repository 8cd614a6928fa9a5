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

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
