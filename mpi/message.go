package mpi

// #include <stdlib.h>
// #include "calls.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// A controlMessage is one that is being sent or received. Its bytes come from malloc, because MPI caches
// registrations and would not see Go release the pages.
type controlMessage struct {
	data    unsafe.Pointer
	size    int
	request C.mpi_handle
}

func (p *controlMessage) allocate()     { p.data = C.malloc(C.size_t(p.size)) }
func (p *controlMessage) bytes() []byte { return unsafe.Slice((*byte)(p.data), p.size) }
func (p *controlMessage) free()         { C.free(p.data) }

// Send queues a copy of a control message of up to 1 GiB, and never blocks.
// Messages to one task arrive in order. Call [World.Receive] while
// [World.Busy] to move them along.
//
// Do not pile messages on a task that has stopped: with MPICH 5, some 64 unread
// on one node hold back this task's later messages to that whole node.
func (w *World) Send(to int, message []byte) error {
	if w.finalized.Load() {
		return errFinalized
	}
	if err := w.check(to, len(message)); err != nil {
		return fmt.Errorf("send %d bytes to task %d: %w", len(message), to, err)
	}
	p := controlMessage{size: len(message)}
	p.allocate()
	copy(p.bytes(), message)
	made := C.mpi_start_send(w.control, C.int(to), p.data, C.int(p.size))
	if err := errorOf(made.error); err != nil {
		p.free()
		return fmt.Errorf("send %d bytes to task %d: %w", p.size, to, err)
	}
	p.request = made.handle
	w.outbox[to] = append(w.outbox[to], p)
	return nil
}

// Receive returns a control message from any task, if one has arrived whole,
// and moves sends along. It never blocks, even on a sender that has stopped in
// mid-message, and takes in only a few large messages at a time.
func (w *World) Receive() (from int, message []byte, ok bool, err error) {
	if w.finalized.Load() {
		return 0, nil, false, errFinalized
	}
	if err := w.outbox.freeFinished(); err != nil {
		return 0, nil, false, err
	}
	if err := w.inbox.claim(w.control); err != nil {
		return 0, nil, false, err
	}
	return w.inbox.take()
}

// Busy says that a control message is on its way in or out, so that the
// caller should call [World.Receive] again soon.
func (w *World) Busy() bool { return len(w.outbox) > 0 || len(w.inbox.senders) > 0 }

// An outbox holds the unfinished sends to each task, oldest first.
type outbox map[int][]controlMessage

// freeFinished stops at each task's first unfinished send, so that a backlog
// to a stopped task does not slow every poll.
func (o outbox) freeFinished() error {
	for to := range o {
		for len(o[to]) > 0 {
			p := o[to][0]
			done, err := isDone(p.request)
			if !done && err == nil {
				break
			}
			o[to] = o[to][1:]
			if err != nil { // MPI may still hold the bytes, so they stay
				return fmt.Errorf("send %d bytes to task %d: %w", p.size, to, err)
			}
			p.free()
		}
		if len(o[to]) == 0 {
			delete(o, to)
		}
	}
	return nil
}
