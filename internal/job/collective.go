package job

import (
	"encoding/binary"
	"fmt"
	"slices"
)

const (
	// roundBytes is about the bytes in a round of Alltoall. Task 0 holds a round
	// at a time, and so never a part for every pair of a large job.
	roundBytes = 32 << 20
	// replyBytes is the bytes of replies that task 0 hands its link, which copies
	// them, before it waits for them to leave.
	replyBytes = 8 << 20
)

// Allgather returns every rank's part.
func (r *Rank) Allgather(part []byte) ([][]byte, error) {
	return r.collective(call{Parts: [][]byte{part}})
}

// Alltoall takes a part for each rank, and returns the part from each.
func (r *Rank) Alltoall(parts [][]byte) ([][]byte, error) {
	if len(parts) != r.size {
		return nil, fmt.Errorf("%d parts cannot go to %d ranks", len(parts), r.size)
	}
	width, err := r.agreeOnWidth(parts)
	if err != nil {
		return nil, err
	}
	ahead, received := slices.Concat(parts[r.rank:], parts[:r.rank]), make([][]byte, r.size)
	for shift := 0; shift < r.size; shift += width {
		band := ahead[shift:min(shift+width, r.size)]
		behind, err := r.collective(call{Parts: band, Shift: shift, Width: len(band)})
		if err != nil {
			return nil, err
		}
		for i, part := range behind {
			received[(r.rank+r.size-shift-i)%r.size] = part
		}
	}
	return received, nil
}

// agreeOnWidth says how many ranks each one addresses in a round.
func (r *Rank) agreeOnWidth(parts [][]byte) (int, error) {
	const fewRanks, perPart = 64, 24 // a slice's header
	if r.size <= fewRanks {
		return r.size, nil
	}
	sizes, err := r.Allgather(binary.AppendUvarint(nil, uint64(bytesIn(parts))))
	total := perPart * r.size * r.size
	for _, encoded := range sizes {
		size, _ := binary.Uvarint(encoded) // 0 from a rank that is not there
		total += int(size)
	}
	return max(1, roundBytes*r.size/total), err
}

func (r *Rank) collective(c call) ([][]byte, error) {
	if err := r.Working(); err != nil {
		return nil, err
	}
	return r.ask(request{Call: &c})
}

// An answer is a completed collective, whose replies are still to be sent.
type answer struct {
	calls []call // by rank; empty for one that is absent or lost
	round *call  // any one of them, if it is a round of Alltoall
	tasks []int  // the last is served first, so task 0 turns to its own ranks when no others wait
	// shared is the reply of an Allgather, encoded once for all tasks.
	shared []byte
}

// answerIfDue completes a collective once all living ranks have called it.
func (l *leader) answerIfDue() {
	if slices.ContainsFunc(l.tasks, func(t taskState) bool { return !t.called && t.ranks > 0 }) {
		return
	}
	a := answer{calls: l.calls}
	if i := slices.IndexFunc(a.calls, func(c call) bool { return c.Width > 0 }); i >= 0 {
		a.round = &a.calls[i]
	}
	for task := range l.tasks {
		if l.tasks[task].called {
			l.tasks[task].called, a.tasks = false, append(a.tasks, task)
		}
	}
	// Any task that the last answer has not reached has no living rank to hear it.
	l.answer, l.calls, l.unsent = a, make([]call, len(a.calls)), 0
	l.sendReplies()
}

// sendReplies sends those that there is room for, and reports whether it sent any.
func (l *leader) sendReplies() (sent bool) {
	s, a := l.s, &l.answer
	for ; len(a.tasks) > 0; sent = true {
		if l.unsent >= replyBytes {
			if s.link.Busy() {
				return sent
			}
			l.unsent = 0
			return true // so that the task can handle other messages
		}
		task := a.tasks[len(a.tasks)-1]
		a.tasks, l.lastProgress = a.tasks[:len(a.tasks)-1], s.monitor.now
		if task == s.Index {
			s.send(task, message{Reply: a.replyFor(s.ranksOf(task))})
			continue
		}
		if a.shared == nil || a.round != nil {
			a.shared = s.encode(message{Reply: a.replyFor(s.ranksOf(task))})
		}
		s.post(task, a.shared)
		l.unsent += len(a.shared)
	}
	*a = answer{}
	return sent
}

func (a *answer) replyFor(ranks []int) *reply {
	size := len(a.calls)
	if a.round == nil {
		parts := make([][]byte, size)
		for source, c := range a.calls {
			if len(c.Parts) > 0 {
				parts[source] = c.Parts[0]
			}
		}
		return &reply{Parts: [][][]byte{parts}}
	}
	r := &reply{}
	for _, rank := range ranks {
		parts := make([][]byte, a.round.Width)
		for i := range parts {
			if c := a.calls[(rank+size-a.round.Shift-i)%size]; i < len(c.Parts) {
				parts[i] = c.Parts[i]
			}
		}
		r.Parts = append(r.Parts, parts)
	}
	return r
}
