package job

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// faultGrace is how long the leader collects faults after the first, since the
// one that explains the rest need not be the first to arrive.
const faultGrace = 100 * time.Millisecond

// A leader is task 0's part in a session: it completes collectives, collects
// results, and decides how the session ends.
type leader struct {
	s     *session
	tasks []taskState

	calls     []call // by rank
	answer    answer
	unsent    int // bytes of replies that may not have left yet
	resultsIn int // tasks whose results are in
	results   Results

	lastProgress time.Duration
	faults       []fault
	firstFault   time.Time
	unplanned    []fault // losses, which fail the session once the rest have finished
}

type taskState struct {
	heartbeat
	lastHeard time.Duration
	begun     bool // it has been heard from in this session
	lost      bool
	ranks     int // that are present and alive
	called    bool
}

func newLeader(s *session) *leader {
	l := &leader{
		s: s, tasks: make([]taskState, s.Count), calls: make([]call, s.size()),
		results: Results{Summaries: make([][]byte, s.size())},
	}
	for task := range l.tasks {
		l.tasks[task].ranks = len(slices.DeleteFunc(s.ranksOf(task), s.absent))
	}
	return l
}

func (l *leader) onMessage(m message) {
	now, task, first := l.s.monitor.now, &l.tasks[m.from], l.s.first[m.from]
	task.lastHeard = now
	task.begun = true
	if m.Heartbeat == nil || m.Heartbeat.Work != task.Work {
		l.lastProgress = now
	}
	switch {
	case m.Heartbeat != nil:
		task.heartbeat = *m.Heartbeat
	case m.Fault != nil:
		l.addFault(*m.Fault)
	case m.LossReport != nil:
		l.onLossReport(m.from, *m.LossReport)
	case m.Results != nil:
		copy(l.results.Summaries[first:], m.Results.Summaries)
		l.results.fold(m.Results.Slowest)
		l.resultsIn++
		if l.resultsIn == len(l.tasks) {
			l.finish()
		}
	default:
		copy(l.calls[first:], m.Calls)
		task.called = true
		l.answerIfDue()
	}
}

// finish ends a session in which every rank has finished or is lost.
func (l *leader) finish() {
	var e sessionEnd
	if l.unplanned != nil {
		e.Error = l.s.errorOf(explain(l.unplanned))
	}
	l.end(e)
}

func (l *leader) broadcast(m message) {
	for task := 1; task < len(l.tasks); task++ {
		if !l.tasks[task].lost {
			l.s.send(task, m)
		}
	}
}

func (l *leader) end(e sessionEnd) {
	l.s.end = &e
	l.broadcast(message{End: &e})
}

func (l *leader) heardFromAll() {
	l.lastProgress = l.s.monitor.now
	for task := range l.tasks {
		l.tasks[task].lastHeard = l.s.monitor.now
	}
}

func (l *leader) addFault(f fault) {
	if l.faults == nil {
		l.firstFault = time.Now()
	}
	l.faults = append(l.faults, f)
}

func (l *leader) lose(task int, text string) {
	if !l.tasks[task].lost {
		l.tasks[task].lost = true
		l.addFault(fault{Cause: lost, Ranks: l.s.ranksOf(task), Text: text})
	}
}

// checkFailures looks for lost tasks and stalls, and ends the session once its faults are in.
func (l *leader) checkFailures() {
	w := &l.s.monitor
	for task := 1; task < len(l.tasks); task++ {
		state := &l.tasks[task]
		if w.now-state.lastHeard > l.s.taskSilence(state.begun) {
			l.lose(task, l.s.taskSilent())
		}
		if !state.begun { // which has a limit of its own
			l.lastProgress = w.now
		}
	}
	if l.faults == nil && w.now-l.lastProgress > l.stallLimit() {
		l.addFault(fault{Cause: stalled, Text: l.describeStall()})
	}
	if l.faults != nil && time.Since(l.firstFault) >= faultGrace {
		root := explain(slices.Concat(l.unplanned, l.faults))
		l.end(sessionEnd{Error: l.s.errorOf(root), Broken: root.Cause == lost})
	}
}

// stallLimit leaves time to mask a rank that stopped responding late in a long wait.
func (l *leader) stallLimit() time.Duration {
	w := &l.s.monitor
	if l.s.elastic() && slices.ContainsFunc(l.tasks, func(t taskState) bool { return t.Lagging }) {
		return 2 * w.timeout
	}
	return l.s.taskSilence(true) + w.timeout - w.silence
}

// describeStall follows who waits for whom to its end, or around its cycle. The
// ranks on the way there are only waiting.
func (l *leader) describeStall() string {
	text := fmt.Sprintf("no progress within the timeout of %v, though every rank is alive", l.s.timeout)
	var awaited []int
	for task, state := range l.tasks {
		awaited = append(awaited, state.Awaited...)
		if len(awaited) != l.s.first[task+1] {
			return text
		}
	}
	var chain []int
	rank := slices.IndexFunc(awaited, func(peer int) bool { return peer != nobody })
	for rank != nobody && !slices.Contains(chain, rank) {
		chain, rank = append(chain, rank), awaited[rank]
	}
	switch {
	case chain == nil:
		return text
	case rank == nobody:
		chain = chain[len(chain)-2:]
	default:
		chain = append(chain[slices.Index(chain, rank):], rank)
	}
	var links []string
	const mostLinks = 4
	for i := range min(len(chain)-1, mostLinks) {
		links = append(links, l.s.name(chain[i])+" waits for "+l.s.name(chain[i+1]))
	}
	if len(chain)-1 > mostLinks {
		links = append(links, fmt.Sprintf("so on around a cycle of %d ranks", len(chain)-1))
	}
	return text + ": " + strings.Join(links, ", and ") + "; check the path between them"
}
