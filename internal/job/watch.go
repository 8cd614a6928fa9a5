package job

import (
	"fmt"
	"time"
)

// A watch is a session's clock and limits.
type watch struct {
	// now counts only the time in which the task was paying attention, so that
	// a job that was suspended as a whole does not wake to find everyone late.
	now      time.Duration
	lastLook time.Time

	timeout time.Duration
	tick    time.Duration // between beats
	silence time.Duration // the limit, which leaves time to end the job within the timeout

	lastBeat, heardLeader time.Duration
	leaderBegun           bool
	steps                 uint64
}

func newWatch(timeout time.Duration) watch {
	return watch{lastLook: time.Now(), timeout: timeout, tick: max(timeout/32, time.Millisecond), silence: LongestSilence(timeout)}
}

// LongestSilence is how long a rank may show no sign of life.
func LongestSilence(timeout time.Duration) time.Duration { return timeout * 9 / 10 }

func (w *watch) advance() {
	now := time.Now()
	w.now += min(now.Sub(w.lastLook), w.timeout/4)
	w.lastLook = now
}

func (w *watch) silent() string {
	return fmt.Sprintf("stopped responding, and the timeout is %v", w.timeout)
}

// keepWatch looks for silence in the local ranks and the other tasks, and shows
// that this task is alive.
func (s *session) keepWatch() {
	w := &s.watch
	if s.Inside == nil {
		s.watchChildren()
	} else if steps := s.members[0].steps.Load(); steps != w.steps {
		// Tasks that are busy stepping send no beats; the step speaks for them.
		w.steps, w.heardLeader = steps, w.now
		if s.leader != nil {
			s.leader.heardFromAll()
		}
	}

	if w.now-w.lastBeat >= w.tick {
		w.lastBeat = w.now
		s.send(0, message{Beat: s.beat()})
		if s.leader != nil {
			s.leader.tellOthers(message{Beat: &beat{}})
		}
	}
	if s.leader != nil {
		s.leader.judge()
	} else if w.now-w.heardLeader > s.taskSilence(w.leaderBegun) {
		s.loseTask(0, s.taskSilent())
	}
}

// taskSilence is how long a task may be silent. Before the first session, and
// after it, tasks are still loading libraries. One that has not begun this
// session may be reaping the last one's ranks, or writing its record.
func (s *session) taskSilence(begun bool) time.Duration {
	switch {
	case s.noun == "task", !begun && !s.wasRank:
		return max(s.watch.silence, startAllowance)
	case !begun:
		return max(s.watch.silence, time.Second)
	}
	return s.watch.silence
}

func (s *session) taskSilent() string {
	if s.Inside != nil {
		return s.watch.silent()
	}
	return "its task " + s.watch.silent()
}

func (s *session) watchChildren() {
	w := &s.watch
	for local := range s.members {
		m := &s.members[local]
		starting := m.starting() // before the signs, which change as it ends
		if signs := m.work.Load() + m.waits.Load() + m.steps.Load(); signs != m.signs || m.child == nil || m.parked() {
			m.signs, m.lastHeard = signs, w.now
		}
		limit := w.silence
		if starting {
			limit = max(limit, startAllowance)
		}
		if w.now-m.lastHeard > limit {
			s.giveUp(local, fault{Cause: gone, Text: w.silent()})
		}
	}
}

func (s *session) beat() *beat {
	b := &beat{Awaited: make([]int, len(s.members))}
	for local := range s.members {
		m := &s.members[local]
		if b.Awaited[local] = nobody; m.away {
			continue
		}
		work := m.work.Load()
		if m.starting() { // which has a limit of its own
			work = uint64(s.watch.now)
		}
		b.Fading = b.Fading || s.watch.now-m.lastHeard > s.timeout/8
		b.Work += work + m.steps.Load()
		b.Awaited[local] = int(m.awaited.Load()) - 1
	}
	return b
}
