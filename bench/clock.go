package bench

import "time"

var started = time.Now()

// clock reads only the monotonic clock, which costs half of what time.Now does.
func clock() time.Duration { return time.Since(started) }
