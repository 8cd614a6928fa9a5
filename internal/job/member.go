package job

import (
	"slices"
	"time"
)

// A member is what a task knows of one of its ranks.
type member struct {
	*counters
	child *child // nil where the task is the rank

	call     *call    // that it is blocked in
	parts    [][]byte // the answer, where the task is the rank
	finished bool
	stays    bool // for the next stage
	faulty   bool
	inactive bool   // not in this stage, or lost
	death    *fault // if it came after it had finished

	counterSum uint64 // the sum of its counters when last seen
	lastHeard  time.Duration
}

// blocked says that the rank is waiting for its task.
func (m *member) blocked() bool { return m.call != nil || m.finished || m.faulty || m.inactive }

func (s *session) allBlocked() bool {
	return !slices.ContainsFunc(s.members, func(m member) bool { return !m.blocked() })
}

func (s *session) onEvent(e event) {
	m := &s.members[e.local]
	switch {
	case m.inactive || e.child != m.child: // from a process that has been replaced or given up
	case e.Call != nil:
		m.call = e.Call
		s.forwardCalls()
	case e.Chunk != nil:
		s.results.foldChunk(*e.Chunk)
	case e.Outcome != nil:
		m.finished, m.stays = true, e.Stays
		s.results.Summaries[e.local] = e.Outcome.Summary
		s.results.fold(e.Outcome.Series)
		s.forwardResults()
	case e.Fault != nil:
		s.fail(e.local, *e.Fault)
	case m.finished:
		m.death = e.death
	default:
		s.onRankLost(e.local, *e.death)
	}
}

// forwardCalls sends the local ranks' calls on, once all have made theirs.
func (s *session) forwardCalls() {
	calls, made := make([]call, len(s.members)), false
	for local, m := range s.members {
		if m.call != nil {
			calls[local], made = *m.call, true
		} else if !m.inactive {
			return
		}
	}
	if made && !s.forwarded {
		s.forwarded = true
		s.send(0, message{Calls: calls})
	}
}

// forwardResults does the same for their outcomes.
func (s *session) forwardResults() {
	if !slices.ContainsFunc(s.members, func(m member) bool { return !m.finished && !m.inactive }) {
		s.send(0, message{Results: &s.results})
	}
}

func (s *session) onReply(r *reply) {
	s.forwarded = false
	for local := range s.members {
		m := &s.members[local]
		m.call, m.lastHeard = nil, s.monitor.now
		switch parts := r.Parts[local%len(r.Parts)]; {
		case m.inactive:
		case m.child != nil:
			m.child.replies <- parts
		default:
			m.parts = parts
		}
	}
}

// fail tells task 0 of a local rank's first fault.
func (s *session) fail(local int, f fault) {
	if m := &s.members[local]; !m.faulty {
		m.faulty = true
		f.Ranks = []int{s.first[s.Index] + local}
		s.send(0, message{Fault: &f})
	}
}
