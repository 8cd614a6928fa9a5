package job

import (
	"errors"
	"time"
)

var errEnded = errors.New("the job has ended")

// performInside makes the task its own rank. The task's duties are then done
// from within the rank's waits, and never while steps keep coming.
func (s *session) performInside() {
	m := &s.members[0]
	defer s.guardSelf()()

	var steps uint64
	var due time.Time
	rank := &Rank{rank: s.Index, size: s.size(), vitals: m.vitals, board: s.board}
	if s.Inputs != nil {
		rank.Input = s.Inputs[0]
	}
	rank.attend = func() error {
		now := time.Now()
		if latest := m.steps.Load(); latest != steps {
			steps, due = latest, now.Add(s.watch.tick)
		}
		if now.After(due) {
			due = now.Add(min(s.watch.tick, 10*time.Millisecond))
			s.attend()
		}
		return s.ended()
	}
	rank.beat = func() {
		if time.Since(s.watch.lastLook) >= s.watch.tick {
			s.attend()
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
	if last := rank.perform(s.Inside); s.ending == nil {
		s.onEvent(event{request: last})
	}
}

func (s *session) ended() error {
	if s.ending != nil {
		return errEnded
	}
	return nil
}

// guardSelf is the last resort of a task that is stuck as its own rank, when no
// other task is left to notice. It returns what stops it.
func (s *session) guardSelf() (stop func()) {
	m, limit := &s.members[0], s.timeout+reportAllowance
	var signs uint64
	var silence time.Duration
	return every(limit/8, func() {
		silence += limit / 8
		if latest := m.work.Load() + m.waits.Load() + m.steps.Load(); latest != signs {
			signs, silence = latest, 0
		}
		if silence >= limit {
			exit(failureCode, "%s: %s", s.name(s.Index), s.watch.silent())
		}
	})
}
