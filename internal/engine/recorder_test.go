package engine

import (
	"testing"
	"time"
)

func TestExcusedTimeIsNoPause(t *testing.T) {
	var now, waited time.Duration
	r := &Recorder{Excused: func() time.Duration {
		defer func() { waited = 0 }()
		return waited
	}}
	poll := func(after, excused time.Duration) {
		now += after
		waited += excused
		r.notePoll(now)
	}
	poll(time.Second, time.Second)
	for range 1000 {
		poll(100*time.Microsecond, 90*time.Microsecond)
	}
	poll(50*time.Millisecond, 0)
	if r.longest < 49*time.Millisecond || r.longest > 50*time.Millisecond {
		t.Errorf("the longest pause is %v, want the 50 ms that had no excuse", r.longest)
	}
}
