package job

import (
	"fmt"
	"slices"
	"time"
)

// send delivers a message at once if it is for this task.
func (s *session) send(to int, m message) {
	if to == s.Index {
		m.from = to
		s.deliver(m)
	} else {
		s.post(to, s.encode(m))
	}
}

func (s *session) encode(m message) []byte {
	m.Session = s.id
	return m.marshal()
}

func (s *session) post(to int, encoded []byte) {
	if err := s.link.Send(to, encoded); err != nil {
		s.loseTask(to, err.Error())
	}
}

// receive returns the next message of this session, if there is one yet.
func (s *session) receive() (message, bool) {
	if i := slices.IndexFunc(s.early, func(m message) bool { return m.Session == s.id }); i >= 0 {
		m := s.early[i]
		s.early = slices.Delete(s.early, i, i+1)
		return m, true
	}
	for s.link != nil {
		from, encoded, ok, err := s.link.Receive()
		if err == nil && !ok {
			break
		}
		var m message
		if err == nil {
			m, err = unmarshal(encoded)
			m.from = from
		}
		switch {
		case err != nil:
			s.loseTask(max(from, 0), fmt.Sprint("contact was lost: ", err))
			return message{}, false
		case m.Session == s.id:
			return m, true
		case m.Session > s.id:
			s.early = append(s.early, m)
		}
	}
	return message{}, false
}

func (s *session) deliver(m message) {
	if m.LossReport != nil {
		s.lossList.add(m.LossReport.Loss)
	}
	switch {
	case m.Reply != nil:
		s.onReply(m.Reply)
	case m.End != nil:
		s.end = m.End
	case s.leader != nil:
		s.leader.onMessage(m)
	}
	s.monitor.heardLeader, s.monitor.leaderBegun = s.monitor.now, true
}

// flush sends this task's queued messages before it turns to something else. It
// soon gives up, because a stopped task would never take them. This one sends no
// heartbeats meanwhile, so it would be blamed in the other's place.
func (s *session) flush() {
	deadline := time.Now().Add(min(s.timeout/8, time.Second))
	for s.link != nil && s.link.Busy() && time.Now().Before(deadline) {
		if s.end != nil && s.end.Broken {
			return // some may never be taken
		}
		if m, ok := s.receive(); ok && s.end == nil {
			s.deliver(m)
		}
		s.members[0].waits.Add(1)
		time.Sleep(50 * time.Microsecond)
	}
}

// loseTask gives up on another task. If that is task 0, task 1 reports for the
// job in its place. The rest report only if the launcher has not ended them by then.
func (s *session) loseTask(task int, text string) {
	switch {
	case s.end != nil:
	case s.leader != nil:
		s.leader.lose(task, text)
	default:
		s.reporter = 1
		s.end = &sessionEnd{Error: s.errorOf(fault{Cause: lost, Ranks: s.ranksOf(0), Text: text}), Broken: true}
		if !s.Reports() {
			time.Sleep(reportAllowance)
			printError("%s", s.end.Error)
		}
	}
}
