package job

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A Run is one set of fresh ranks. All tasks start it together.
type Run struct {
	Ranks  []int    // how many, by task
	Inputs [][]byte // by local rank
	Role   string   // tells a child process what kind of input it has
	// Inside makes the task itself its only rank. Otherwise ranks are child
	// processes, which must call ServeRank.
	Inside Body
	// Watch is called now and then, on another goroutine, with the number of
	// steps that the local ranks have taken.
	Watch func(steps uint64)
}

// Run returns when all ranks have finished, with their results on task 0, or
// when any has failed, with the same error on every task.
func (t *Task) Run(run Run) (Results, error) { return t.run("rank", run) }

// A session is a task's part in a Run.
type session struct {
	*Task
	Run
	layout
	*rankSet
	id        int
	forwarded bool    // the local ranks' calls await their answer
	results   Results // of the local ranks
	leader    *leader // on task 0
	monitor   monitor
	end       *sessionEnd
}

func (t *Task) run(noun string, run Run) (Results, error) {
	c, err := t.newRankSet(run)
	if err != nil {
		return Results{}, err
	}
	defer c.close()
	return t.runSession(noun, run, c)
}

// runSession runs one session. It can return results as well as an error: that happens
// when ranks were lost, and all the others finished.
func (t *Task) runSession(noun string, run Run, c *rankSet) (results Results, err error) {
	t.sessions++
	s := &session{
		Task: t, Run: run, layout: newLayout(noun, run.Ranks, t.Hosts), rankSet: c, id: t.sessions,
		results: Results{Summaries: make([][]byte, len(c.members))},
		monitor: newMonitor(t.timeout),
	}
	if t.Index == 0 {
		s.leader = newLeader(s)
	}
	s.resetMembers()
	defer s.showProgress()()

	if run.Inside != nil {
		s.runInTask()
	} else {
		s.startRanks()
	}
	s.waitUntil(func() bool { return false })
	s.flush()
	t.wasRank = run.Inside != nil && noun == "rank"

	if s.leader != nil && s.leader.resultsIn == t.Count {
		results = s.leader.results
	}
	if s.end.Error != nil {
		// Where the task was the rank, its transfers may still be under way.
		t.broken = s.end.Broken || run.Inside != nil
		return results, s.end.Error
	}
	return results, nil
}

// startRanks also resumes those that stay from the last stage.
func (s *session) startRanks() {
	s.forwardResults() // if there are none
	for local, rank := range s.ranksOf(s.Index) {
		switch m := &s.members[local]; {
		case m.inactive:
		case m.death != nil:
			s.onRankLost(local, *m.death)
		case m.child != nil:
			m.child.replies <- nil
		default:
			start := startMessage{Rank: rank, Size: s.size(), Local: local, Stage: s.stage, Role: s.Role, Page: s.page.Handle(), Input: s.Inputs[local]}
			var notifier *deathNotifier
			start.Elastic = s.elastic()
			if start.Elastic {
				notifier = &m.deathNotifier
			}
			var err error
			if m.child, err = startRank(start, fmt.Sprintf("[%s rank %d] ", s.hostOf(rank), rank), s.events, notifier); err != nil {
				s.fail(local, *faultOf(err))
				return
			}
			s.poll() // many ranks take long to start
		}
	}
}

// waitUntil handles messages and deadlines until done, or until the session ends.
func (s *session) waitUntil(done func() bool) {
	lastActivity := time.Now()
	for {
		if s.poll() {
			lastActivity = time.Now()
		}
		if s.end != nil || done() {
			return
		}
		if s.sleep(time.Since(lastActivity)) {
			lastActivity = time.Now()
		}
	}
}

// sleep reports whether a rank woke it. A link can only be polled, so it polls
// often only while every local rank is waiting for it, and so needs no core.
func (s *session) sleep(idle time.Duration) bool {
	interval := min(s.monitor.tick, 100*time.Millisecond)
	if s.link != nil && s.elastic() {
		interval = min(interval, lossPollInterval)
	}
	if s.link != nil && s.allBlocked() {
		if s.link.Busy() {
			idle = 0
		}
		interval = min(interval, 10*time.Millisecond, max(idle/8, 10*time.Microsecond))
	}
	if interval < time.Millisecond { // finer than Go's timers
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(interval))), nil)
		return false
	}
	select {
	case e := <-s.events:
		s.onEvent(e)
		return true
	case <-time.After(interval):
		return false
	}
}

// poll does whatever is due, without waiting, and reports whether anything but a heartbeat arrived.
func (s *session) poll() (activity bool) {
	s.monitor.advance()
	for range len(s.events) { // and no more, or a flood of samples would hold up the heartbeats
		s.onEvent(<-s.events)
		activity = true
	}
	for s.end == nil {
		m, ok := s.receive()
		if !ok {
			break
		}
		s.deliver(m)
		activity = activity || m.Heartbeat == nil
	}
	if s.end == nil {
		activity = s.leader != nil && s.leader.sendReplies() || activity
		s.checkLiveness()
	}
	return activity
}

// showProgress starts calling Watch, and returns what stops it.
func (s *session) showProgress() (stop func()) {
	if s.Watch == nil {
		return func() {}
	}
	return every(250*time.Millisecond, func() { s.Watch(s.steps()) })
}

// every calls f on another goroutine until stop has returned.
func every(interval time.Duration, f func()) (stop func()) {
	stopped, ticker := make(chan struct{}), time.NewTicker(interval)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				f()
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}
