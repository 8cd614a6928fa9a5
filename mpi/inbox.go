package mpi

// #include "calls.h"
import "C"

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

const (
	// At most largeAtOnce messages above largeSize are received at a time, so
	// that a gather does not hold every task's samples at once.
	largeSize   = 64 << 10
	largeAtOnce = 4

	// A message that takes longer than stallTime, plus its size at stallRate,
	// no longer counts, so that stopped senders do not shut out the rest.
	stallTime = time.Second
	stallRate = 50e6 // bytes a second

	// claimsPerPoll keeps a flood from holding up the caller.
	claimsPerPoll = 256
)

// An inbox holds the messages that MPI has announced. Claiming one takes it
// out of MPI's queue without its bytes, so it hides none that came later.
type inbox struct {
	senders []*sender // those with messages, the next to be served first
	queues  map[int]*sender
}

// A sender's messages are received one by one, which keeps their order.
type sender struct {
	task    int
	claimed []C.mpi_probed // oldest first
	current controlMessage // for claimed[0], once it has started
	started time.Time
}

func (in *inbox) claim(communicator C.mpi_handle) error {
	for range claimsPerPoll {
		probed := C.mpi_claim_message(communicator)
		if err := errorOf(probed.error); err != nil {
			return fmt.Errorf("look for messages: %w", err)
		}
		if probed.found == 0 {
			break
		}
		s := in.senderFor(int(probed.from))
		s.claimed = append(s.claimed, probed)
	}
	return nil
}

func (in *inbox) senderFor(task int) *sender {
	if in.queues == nil {
		in.queues = map[int]*sender{}
	}
	if in.queues[task] == nil {
		in.queues[task] = &sender{task: task}
		in.senders = append(in.senders, in.queues[task])
	}
	return in.queues[task]
}

// take starts what there is room for, and returns the first whole message.
func (in *inbox) take() (from int, message []byte, ok bool, err error) {
	room := largeAtOnce - in.largeUnderWay()
	for i, s := range in.senders {
		if !s.receiving() && s.nextIsLarge() {
			if room <= 0 {
				continue
			}
			room--
		}
		done, err := s.advance()
		if err != nil { // MPI may still hold the bytes, so they stay
			in.moveOn(i)
			return s.task, nil, false, fmt.Errorf("receive from task %d: %w", s.task, err)
		}
		if done {
			message = bytes.Clone(s.current.bytes())
			s.current.free()
			in.moveOn(i)
			return s.task, message, true, nil
		}
	}
	return 0, nil, false, nil
}

// moveOn drops a sender's oldest message and sends it to the back of the line.
func (in *inbox) moveOn(i int) {
	s := in.senders[i]
	s.claimed, s.current = s.claimed[1:], controlMessage{}
	in.senders = slices.Delete(in.senders, i, i+1)
	if len(s.claimed) > 0 {
		in.senders = append(in.senders, s)
	} else {
		delete(in.queues, s.task)
	}
}

func (in *inbox) largeUnderWay() int {
	count := 0
	for _, s := range in.senders {
		if s.receiving() && s.nextIsLarge() && !s.stalled() {
			count++
		}
	}
	return count
}

func (s *sender) receiving() bool   { return s.current.data != nil }
func (s *sender) nextIsLarge() bool { return s.claimed[0].size > largeSize }

func (s *sender) stalled() bool {
	return time.Since(s.started).Seconds() > stallTime.Seconds()+float64(s.current.size)/stallRate
}

// advance says whether the oldest message is whole, starting it if need be.
func (s *sender) advance() (bool, error) {
	if !s.receiving() {
		next := s.claimed[0]
		s.current, s.started = controlMessage{size: int(next.size)}, time.Now()
		s.current.allocate()
		made := C.mpi_start_receive(next.message, s.current.data, next.size)
		if err := errorOf(made.error); err != nil {
			return false, err
		}
		s.current.request = made.handle
	}
	return isDone(s.current.request)
}
