package job

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A slowLink keeps what it is sent until the test takes it.
type slowLink struct {
	link
	queued map[int][]byte
	bytes  int
}

func (l *slowLink) Send(to int, text []byte) error {
	l.queued[to], l.bytes = text, l.bytes+len(text)
	return nil
}

func (l *slowLink) Busy() bool { return l.bytes > 0 }

// leaderSession is task 0 of a job with one rank in each task.
func leaderSession(ranks int) (*session, *slowLink) {
	out := &slowLink{queued: map[int][]byte{}}
	s := &session{
		Task: &Task{Count: ranks, link: out, timeout: long}, layout: newLayout("rank", slices.Repeat([]int{1}, ranks), nil),
		rankSet: &rankSet{members: make([]member, 1)},
	}
	s.leader = newLeader(s)
	return s, out
}

func TestTaskZeroQueuesFewRepliesAtOnce(t *testing.T) {
	const ranks, part = 256, 4 << 10
	s, out := leaderSession(ranks)
	for task := range ranks {
		s.leader.onMessage(message{from: task, Calls: []call{{Parts: [][]byte{bytes.Repeat([]byte{byte(task)}, part)}}}})
	}
	for range ranks {
		if s.leader.sendReplies(); out.bytes > replyBytes+2*ranks*part {
			t.Fatalf("%d bytes are queued", out.bytes)
		}
		if s.members[0].parts != nil && len(out.queued) < ranks-1 {
			t.Fatal("task 0 went on while other tasks waited for their replies")
		}
		out.bytes = 0
	}
	m, err := unmarshal(out.queued[1])
	if err != nil || len(out.queued) != ranks-1 || len(s.members[0].parts) != ranks || m.Reply.Parts[0][200][0] != 200 {
		t.Errorf("%d tasks were answered, and task 0 has %d parts: %v", len(out.queued), len(s.members[0].parts), err)
	}
}

// The last round is a short one, and one rank is absent, as in an elastic run.
func TestAlltoallPassesThroughTaskZeroInBands(t *testing.T) {
	const ranks, absent, rounds = 101, 70, 3
	padding := make([]byte, 5*roundBytes/2/ranks/ranks*ranks)
	type asked struct {
		rank int
		call call
	}
	asks, verdicts, replies := make(chan asked), make(chan error), make([]chan [][]byte, ranks)
	for rank := range ranks {
		if rank == absent {
			continue
		}
		replies[rank] = make(chan [][]byte)
		r := &Rank{rank: rank, size: ranks, counters: new(counters), poll: func() error { return nil }, ask: func(q request) ([][]byte, error) {
			asks <- asked{rank, *q.Call}
			return <-replies[rank], nil
		}}
		go func() {
			var parts, want [][]byte
			for peer := range ranks {
				parts, want = append(parts, []byte{byte(rank), byte(peer)}), append(want, []byte{byte(peer), byte(rank)})
			}
			// One large part each makes as many rounds as many middling ones would.
			parts[absent], want[absent] = padding, nil
			got, err := r.Alltoall(parts)
			if !slices.EqualFunc(got, want, bytes.Equal) {
				err = errors.Join(err, fmt.Errorf("rank %d got %v", rank, got))
			}
			verdicts <- err
		}()
	}
	for range 1 + rounds {
		a := answer{calls: make([]call, ranks)}
		for range ranks - 1 {
			q := <-asks
			if a.calls[q.rank] = q.call; q.call.Width > ranks/2 {
				t.Fatalf("a rank sent %d parts at once", q.call.Width)
			} else if q.call.Width > 0 {
				a.round = &q.call
			}
		}
		for rank, to := range replies {
			if to != nil {
				to <- a.replyFor([]int{rank}).Parts[0]
			}
		}
	}
	for range ranks - 1 {
		if err := <-verdicts; err != nil {
			t.Fatal(err)
		}
	}
}

func TestCallsSurviveTheWireOrAreRefused(t *testing.T) {
	sent := message{Session: 300, Calls: []call{{Parts: [][]byte{nil, []byte("ab")}, Shift: 200, Width: 2}, {}, {Parts: [][]byte{make([]byte, 130)}}}}
	encoded := sent.marshal()
	if got, err := unmarshal(encoded); err != nil || fmt.Sprint(got) != fmt.Sprint(sent) {
		t.Errorf("got %v, %v", got, err)
	}
	for size := range encoded {
		if _, err := unmarshal(encoded[:size]); err == nil {
			t.Errorf("the first %d bytes passed for a message", size)
		}
	}
}

func TestChunksFoldInAnyMixOfRanks(t *testing.T) {
	var r Results
	for _, p := range []chunk{
		{"step", 0, 4, []time.Duration{1, 9}}, {"step", 0, 4, []time.Duration{5, 2}},
		{"step", 2, 4, []time.Duration{-1, 3}}, {"step", 2, 4, []time.Duration{-2, 7}},
	} {
		r.foldChunk(p)
	}
	r.fold(map[string][]time.Duration{"step": {0, 0, -3, 8, 6}})
	if got, want := r.Slowest["step"], []time.Duration{5, 9, -1, 8, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestErrorsOfALargeJobStayShort(t *testing.T) {
	const ranks = 2048
	s, _ := leaderSession(ranks)
	var faults []fault
	for rank := range ranks {
		s.hosts = append(s.hosts, fmt.Sprintf("n%03d", rank/8))
		s.leader.tasks[rank].Awaited = []int{(rank + 1) % ranks}
		if rank%8 == 3 {
			faults = append(faults, fault{Cause: failed, Ranks: []int{rank}, Text: "no route"})
		}
	}
	if got, want := s.describe(explain(faults)), "ranks 3,11,19,27,35,43,51,59 and 248 more (n000, n001, n002, n003 and 252 more): no route"; got != want {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if got := s.leader.describeStall(); len(got) > 400 || !strings.Contains(got, "rank 3 (n000) waits for rank 4 (n000), and so on around a cycle of 2048 ranks") {
		t.Errorf("got %q", got)
	}
}
