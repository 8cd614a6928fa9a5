package verbs

// #include "binding.h"
// #cgo noescape verbs_progress
// #cgo nocallback verbs_progress
import "C"

import "slices"

// A Send is a write, which may be empty, and then its signal on the same queue.
type Send struct {
	From, To Place
	Size     int64
	Piece    int64 // bytes in each write; 0 for as few writes as can be
	Signal   Place
	Stamp    uint64
	// Immediate, unless 0, goes with the signal. It comes from the function of that name.
	Immediate uint32
}

// A Batch is the sends under way, at most one on each queue. It allocates only
// to grow.
type Batch struct{ transfers []C.verbs_transfer }

func (p Place) c() C.verbs_place {
	return C.verbs_place{address: C.uint64_t(p.Address), key: C.uint32_t(p.Key)}
}

// Add takes a send for Progress to post. The tag, from 0, is the caller's name for it.
func (b *Batch) Add(q *Queue, s Send, tag int) {
	b.transfers = append(b.transfers, C.verbs_transfer{queue: q.c, tag: C.int(tag), send: C.verbs_send{
		from: s.From.c(), to: s.To.c(), size: C.uint64_t(s.Size), piece: C.uint64_t(s.Piece),
		signal: s.Signal.c(), stamp: C.uint64_t(s.Stamp), immediate: C.uint32_t(s.Immediate),
	}})
}

// Progress posts what the queues have room for and takes their completions, in
// one crossing into C. It returns the tag of a send whose queue has failed, or
// -1. Such a send stays until it is forgotten, and holds up no other.
func (b *Batch) Progress() (failed int) {
	tag := C.int(-1)
	if !b.Done() {
		b.transfers = b.transfers[:C.verbs_progress(&b.transfers[0], C.size_t(len(b.transfers)), &tag)]
	}
	return int(tag)
}

// Done says whether the peers have acknowledged every send.
func (b *Batch) Done() bool { return len(b.transfers) == 0 }

// Forget drops a queue's send. It must come before the queue's Close.
func (b *Batch) Forget(q *Queue) {
	b.transfers = slices.DeleteFunc(b.transfers, func(t C.verbs_transfer) bool { return t.queue == q.c })
}
