package job

import (
	"errors"
	"time"
)

var errEnded = errors.New("the job has ended")

// runInTask makes the task its own rank. The task then handles messages and deadlines
// from within the rank's waits, and never while steps keep coming.
func (s *session) runInTask() {
	m := &s.members[0]
	defer s.startWatchdog()()

	var steps uint64
	var due time.Time
	rank := &Rank{rank: s.Index, size: s.size(), counters: m.counters, lossList: s.lossList}
	if s.Inputs != nil {
		rank.Input = s.Inputs[0]
	}
	rank.poll = func() error {
		now := time.Now()
		if latest := m.steps.Load(); latest != steps {
			steps, due = latest, now.Add(s.monitor.tick)
		}
		if now.After(due) {
			due = now.Add(min(s.monitor.tick, 10*time.Millisecond))
			s.poll()
		}
		return s.ended()
	}
	rank.heartbeat = func() {
		if time.Since(s.monitor.lastPoll) >= s.monitor.tick {
			s.poll()
		}
	}
	rank.ask = func(r request) ([][]byte, error) {
		s.onEvent(event{request: r})
		s.waitUntil(func() bool {
			m.waits.Add(1)
			return m.call == nil
		})
		s.flush()
		return m.parts, s.ended()
	}
	if last := rank.runBody(s.Inside); s.end == nil {
		s.onEvent(event{request: last})
	}
}

func (s *session) ended() error {
	if s.end != nil {
		return errEnded
	}
	return nil
}

// startWatchdog ends a task that is stuck as its own rank, in case no other task
// is left to notice. It returns the function that stops the watchdog.
func (s *session) startWatchdog() (stop func()) {
	m, limit := &s.members[0], s.timeout+reportAllowance
	var counterSum uint64
	var silence time.Duration
	return every(limit/8, func() {
		silence += limit / 8
		if latest := m.work.Load() + m.waits.Load() + m.steps.Load(); latest != counterSum {
			counterSum, silence = latest, 0
		}
		if silence >= limit {
			exit(failureCode, "%s: %s", s.name(s.Index), s.monitor.silent())
		}
	})
}
