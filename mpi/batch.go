package mpi

// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"unsafe"
)

// A Batch is a list of transfers that are posted together and polled together.
// Once it has held as many transfers before, it allocates nothing.
//
// The memory must lie outside Go's heap, and stay until its transfer finishes.
// Transfers match by peer and tag across all batches, and never match control
// messages. Every MPI has tags 0 to 32767.
type Batch struct {
	world     *World
	transfers []C.mpi_transfer
	invalid   error // the first transfer that could not be noted
	posted    int
	underWay  int

	// Room for MPI, an entry for each transfer. It keeps no pointer to these.
	requests []C.mpi_handle
	statuses []C.mpi_status
	finished []int32
}

// NewBatch returns an empty batch.
func (w *World) NewBatch() *Batch { return &Batch{world: w} }

// Send notes a send of up to 1 GiB. Transfers are numbered from 0 in the order
// of noting. [Batch.Start] reports a bad argument.
func (b *Batch) Send(peer, tag int, addr uintptr, size int) {
	b.note(true, peer, tag, addr, size)
}

// Receive notes a receive of at most capacity bytes, as [Batch.Send] does.
func (b *Batch) Receive(peer, tag int, addr uintptr, capacity int) {
	b.note(false, peer, tag, addr, capacity)
}

func (b *Batch) note(sending bool, peer, tag int, addr uintptr, size int) {
	err := b.world.check(peer, size)
	if tag < 0 || tag > math.MaxInt32 {
		err = errors.New("the tag is out of range")
	}
	if err != nil && b.invalid == nil {
		b.invalid = transferError(sending, peer, tag, size, err)
	}
	b.transfers = append(b.transfers, C.mpi_transfer{
		addr: C.uintptr_t(addr), size: C.int(size), peer: C.int(peer), tag: C.int(tag), sending: C._Bool(sending),
	})
}

// Start posts every noted transfer, in order and in one call to C. Once they
// have all finished, it may post them again.
func (b *Batch) Start() error {
	switch {
	case b.invalid != nil:
		return b.invalid
	case b.underWay > 0:
		return fmt.Errorf("start a batch: %d of its transfers are still under way", b.underWay)
	case b.world.finalized.Load():
		return errFinalized
	case len(b.transfers) == 0:
		return nil
	}
	if len(b.requests) < len(b.transfers) {
		b.requests = make([]C.mpi_handle, cap(b.transfers))
		b.statuses = make([]C.mpi_status, cap(b.transfers))
		b.finished = make([]int32, cap(b.transfers))
	}
	progress := C.mpi_start_batch(b.world.bulk, &b.transfers[0], C.int(len(b.transfers)), &b.requests[0])
	b.posted, b.underWay = int(progress.count), int(progress.count)
	return b.failure(progress)
}

// Poll returns the numbers of the transfers that have finished since the last
// call, in one call to C. The slice is valid until the next call.
func (b *Batch) Poll() (finished []int32, err error) {
	if b.underWay == 0 {
		return nil, nil
	}
	if b.world.finalized.Load() {
		return nil, errFinalized
	}
	indices := (*C.int)(unsafe.Pointer(&b.finished[0]))
	progress := C.mpi_poll_batch(&b.transfers[0], C.int(b.posted), &b.requests[0], indices, &b.statuses[0])
	b.underWay -= int(progress.count)
	if err := b.failure(progress); err != nil {
		return nil, err
	}
	return b.finished[:progress.count], nil
}

// Reset empties the batch. It cancels receives that have not begun; MPI may go
// on using the memory of any other transfer that has not finished.
func (b *Batch) Reset() {
	if b.underWay > 0 && !b.world.finalized.Load() {
		C.mpi_abandon_batch(&b.transfers[0], C.int(b.posted), &b.requests[0])
	}
	b.transfers, b.invalid, b.posted, b.underWay = b.transfers[:0], nil, 0, 0
}

// Free resets the batch and lets go of its storage.
func (b *Batch) Free() {
	b.Reset()
	*b = Batch{world: b.world}
}

func (b *Batch) failure(progress C.mpi_progress) error {
	if progress.error == 0 {
		return nil
	}
	err := errorOf(progress.error)
	if progress.culprit >= 0 {
		t := b.transfers[progress.culprit]
		return transferError(bool(t.sending), int(t.peer), int(t.tag), int(t.size), err)
	}
	var peers []int
	for _, t := range b.transfers {
		if t.under_way {
			peers = append(peers, int(t.peer))
		}
	}
	return fmt.Errorf("poll transfers with tasks %v: %w", peers, err)
}

func transferError(sending bool, peer, tag, size int, err error) error {
	if sending {
		return fmt.Errorf("send %d bytes to task %d with tag %d: %w", size, peer, tag, err)
	}
	return fmt.Errorf("receive up to %d bytes from task %d with tag %d: %w", size, peer, tag, err)
}
