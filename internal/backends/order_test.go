package backends_test

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/job"
	"epbench/internal/transport"
)

// lag is how far a slow rank falls behind. It only gives a fault time to show:
// nothing fails because a rank is slower or faster than that.
const lag = 10 * time.Millisecond

// orderChecks are about when bytes and signals arrive.
var orderChecks = []check{
	{"a barrier holds back everyone", withMailbox(0, checkBarrier)},
	{"lanes keep their signals apart", withMailbox(0, checkLanes)},
	{"data is complete when its signal is seen", withMailbox(2<<20, checkComplete)},
	{"a fast rank never laps a slow one", withMailbox(40_000, checkNoLapping)},
	{"an old signal does not pass for a new one", withMailbox(1000, checkReconnect)},
}

// now reads a clock that all processes of a machine share.
func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return t.Nano()
}

// holdsBack checks that no rank returns from wait before a late one calls it.
func (m *member) holdsBack(late int, wait func() error) error {
	if m.rank == late%m.ranks {
		time.Sleep(lag)
	}
	entered := now()
	if err := wait(); err != nil {
		return err
	}
	left := now()
	parts, err := m.group.Allgather(job.Encode(entered))
	if err != nil {
		return err
	}
	entries, err := job.DecodeEach[int64](parts)
	for peer, entry := range entries {
		if left < entry {
			return fmt.Errorf("went on %v before rank %d came", time.Duration(entry-left), peer)
		}
	}
	return err
}

func checkBarrier(b *mailbox) error {
	for late := range b.ranks {
		if err := b.holdsBack(late, b.fabric.Barrier); err != nil {
			return err
		}
	}
	return nil
}

// checkLanes takes the same step in each lane. Connect took it in the barrier's.
func checkLanes(b *mailbox) error {
	for late, lane := range dataLanes {
		if err := b.holdsBack(late, func() error { return b.fabric.Exchange(b.next(lane, 0, 0)) }); err != nil {
			return fmt.Errorf("lane %d: %w", lane, err)
		}
	}
	return nil
}

// checkComplete looks first at what is written last, and spoils each source as
// soon as its send is said to be complete.
func checkComplete(b *mailbox) error {
	const tail = 256
	for step := range 4 {
		round := b.next(dataLanes[step%2], b.cell, b.cell)
		var tails [][]byte
		for _, r := range round.Receives {
			tails = append(tails, b.message(round, r.Peer, b.rank, b.cell)[b.cell-tail:])
		}
		if err := inOrder(func() error { return b.stage(round) }, b.fabric.Barrier, func() error { return b.fabric.Exchange(round) }); err != nil {
			return err
		}
		for i, r := range round.Receives {
			if err := b.write(round.Sends[i].From.Part(b.cell-tail, tail), make([]byte, tail)); err != nil {
				return err
			}
			if err := b.expect(r.Into.Part(b.cell-tail, tail), tails[i], "the end of the message from rank %d", r.Peer); err != nil {
				return err
			}
		}
		if err := b.expectMessages(round, b.cell); err != nil {
			return err
		}
	}
	return nil
}

// checkNoLapping steps with no barrier, while ranks take turns to read late.
func checkNoLapping(b *mailbox) error {
	const steps, every = 60, 7
	for step := range steps {
		size := b.cell >> (step % 5 * 3) // a short message could overtake a long one
		round := b.next(transport.DispatchLane, size, b.cell)
		if err := b.exchange(round); err != nil {
			return err
		}
		if step%every == 0 && step/every%b.ranks == b.rank {
			time.Sleep(lag)
		}
		if err := b.expectMessages(round, size); err != nil {
			return err
		}
	}
	return nil
}

// checkReconnect takes the very steps whose signals the last connection left.
func checkReconnect(b *mailbox) error {
	for b.edition = range 2 {
		clear(b.steps)
		for i := range len(dataLanes) * transport.Slots {
			round := b.next(dataLanes[i/transport.Slots], b.cell, b.cell)
			if err := b.holdsBack(i, func() error { return b.exchange(round) }); err != nil {
				return fmt.Errorf("connection %d: %w", b.edition, err)
			}
			if err := b.expectMessages(round, b.cell); err != nil {
				return fmt.Errorf("connection %d: %w", b.edition, err)
			}
		}
		if err := inOrder(b.disconnect, b.fabric.Connect, func() error { return checkMap(b) }); err != nil {
			return err
		}
	}
	return nil
}
