package job

import (
	"slices"
	"time"
)

// A member is what a task knows of one of its ranks.
type member struct {
	*vitals
	child *child // nil where the task is the rank

	call     *call    // that it is blocked in
	parts    [][]byte // the answer, where the task is the rank
	finished bool
	faulty   bool

	signs     uint64 // the sum of its vitals when last seen
	lastHeard time.Duration
}

// parked says that the rank can do nothing until its task speaks.
func (m *member) parked() bool { return m.call != nil || m.finished || m.faulty }

func (s *session) allParked() bool {
	return !slices.ContainsFunc(s.members, func(m member) bool { return !m.parked() })
}

func (s *session) onEvent(e event) {
	m := &s.members[e.local]
	switch {
	case e.Call != nil:
		m.call = e.Call
		s.forwardCalls()
	case e.Outcome != nil:
		m.finished = true
		s.results.Summaries[e.local] = e.Outcome.Summary
		s.results.fold(e.Outcome.Series)
		if !slices.ContainsFunc(s.members, func(m member) bool { return !m.finished }) {
			s.send(0, message{Results: &s.results})
		}
	case e.death == "":
		s.fail(e.local, failed, e.Error)
	case !m.finished:
		s.fail(e.local, gone, e.death)
	}
}

// forwardCalls sends the local ranks' calls on, once all have made theirs.
func (s *session) forwardCalls() {
	calls := make([]call, len(s.members))
	for local, m := range s.members {
		if m.call == nil {
			return
		}
		calls[local] = *m.call
	}
	s.send(0, message{Calls: calls})
}

func (s *session) onReply(r *reply) {
	for local := range s.members {
		m := &s.members[local]
		m.call, m.lastHeard = nil, s.watch.now
		if parts := r.Parts[local%len(r.Parts)]; m.child != nil {
			m.child.replies <- parts
		} else {
			m.parts = parts
		}
	}
}

// fail tells task 0 of a local rank's first fault.
func (s *session) fail(local int, why cause, text string) {
	if m := &s.members[local]; !m.faulty {
		m.faulty = true
		s.send(0, message{Fault: &fault{why, []int{s.first[s.Index] + local}, text}})
	}
}
