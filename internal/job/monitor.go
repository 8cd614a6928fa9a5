package job

import (
	"fmt"
	"time"
)

// A monitor holds a session's clock and time limits.
type monitor struct {
	// now counts only the time in which the task was running, so that
	// a job that was suspended as a whole does not wake to find everyone late.
	now      time.Duration
	lastPoll time.Time

	timeout time.Duration
	tick    time.Duration // between heartbeats
	silence time.Duration // the limit, which leaves time to end the job within the timeout

	lastHeartbeat, heardLeader time.Duration
	leaderBegun                bool
	steps                      uint64
}

func newMonitor(timeout time.Duration) monitor {
	return monitor{lastPoll: time.Now(), timeout: timeout, tick: max(timeout/32, time.Millisecond), silence: LongestSilence(timeout)}
}

// LongestSilence is how long a rank may show no sign of life.
func LongestSilence(timeout time.Duration) time.Duration { return timeout * 9 / 10 }

func (w *monitor) advance() {
	now := time.Now()
	w.now += min(now.Sub(w.lastPoll), w.timeout/4)
	w.lastPoll = now
}

func (w *monitor) silent() string {
	return fmt.Sprintf("stopped responding, and the timeout is %v", w.timeout)
}

// checkLiveness looks for local ranks and other tasks that have stopped responding,
// and sends this task's heartbeat.
func (s *session) checkLiveness() {
	w := &s.monitor
	if s.Inside == nil {
		s.watchChildren()
	} else if steps := s.members[0].steps.Load(); steps != w.steps {
		// Tasks that are busy stepping send no heartbeats, but a finished step shows that they are alive.
		w.steps, w.heardLeader = steps, w.now
		if s.leader != nil {
			s.leader.heardFromAll()
		}
	}

	if w.now-w.lastHeartbeat >= w.tick {
		w.lastHeartbeat = w.now
		s.send(0, message{Heartbeat: s.heartbeat()})
		if s.leader != nil {
			s.leader.broadcast(message{Heartbeat: &heartbeat{}})
		}
	}
	if s.leader != nil {
		s.leader.checkFailures()
	} else if w.now-w.heardLeader > s.leaderSilence() {
		s.loseTask(0, s.taskSilent())
	}
}

// leaderSilence is how long task 0 may be silent. Where tasks send each other rows, one that stops part way through
// a message can block its receiver's queue in shared memory. The receiver then no longer hears task 0, so it leaves
// task 0 the time to name the right task and end the job.
func (s *session) leaderSilence() time.Duration {
	limit := s.taskSilence(s.monitor.leaderBegun)
	if s.Inside != nil && s.World != nil {
		return limit + 5*faultGrace
	}
	return limit
}

// taskSilence is how long a task may be silent. Before the first session, and
// after it, tasks are still loading libraries. One that has not begun this
// session may be reaping the last one's ranks, or writing its record.
func (s *session) taskSilence(begun bool) time.Duration {
	switch {
	case s.noun == "task", !begun && !s.wasRank:
		return max(s.monitor.silence, startAllowance)
	case !begun:
		return max(s.monitor.silence, time.Second)
	}
	return s.monitor.silence
}

func (s *session) taskSilent() string {
	if s.Inside != nil {
		return s.monitor.silent()
	}
	return "its task " + s.monitor.silent()
}

func (s *session) watchChildren() {
	w := &s.monitor
	for local := range s.members {
		m := &s.members[local]
		starting := m.starting() // before the counters, which change as starting ends
		if counterSum := m.work.Load() + m.waits.Load() + m.steps.Load(); counterSum != m.counterSum || m.child == nil || m.blocked() {
			m.counterSum, m.lastHeard = counterSum, w.now
		}
		limit := w.silence
		if starting {
			limit = max(limit, startAllowance)
		}
		if w.now-m.lastHeard > limit {
			s.onRankLost(local, fault{Cause: gone, Text: w.silent()})
		}
	}
}

func (s *session) heartbeat() *heartbeat {
	b := &heartbeat{Awaited: make([]int, len(s.members))}
	for local := range s.members {
		m := &s.members[local]
		b.Awaited[local] = nobody
		if m.inactive {
			continue
		}
		work := m.work.Load()
		if m.starting() { // which has a limit of its own
			work = uint64(s.monitor.now)
		}
		b.Lagging = b.Lagging || s.monitor.now-m.lastHeard > s.timeout/8
		b.Work += work + m.steps.Load()
		b.Awaited[local] = int(m.awaited.Load()) - 1
	}
	return b
}
