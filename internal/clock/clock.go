// Package clock is the one clock that times everything on the host.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

var started = time.Now()

// Now is the time since the process started. It reads only the monotonic clock,
// which costs half of what time.Now does.
func Now() time.Duration { return time.Since(started) }

// SinceEpoch is Now counted from 1970, so that the processes of a node agree on it.
func SinceEpoch() time.Duration { return time.Duration(started.UnixNano()) + Now() }

// Pause waits for a duration. It spins for the last part, because sleeps run over.
func Pause(d time.Duration) {
	const overrun = 200 * time.Microsecond
	for end := Now() + d; Now() < end; {
		if left := end - Now(); left > overrun {
			nap := unix.NsecToTimespec(int64(left - overrun))
			_ = unix.Nanosleep(&nap, nil) // an early wake-up only leads round the loop
		}
	}
}

// Micros converts a duration to microseconds.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
