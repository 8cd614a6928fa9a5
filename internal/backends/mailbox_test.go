package backends_test

import (
	"fmt"

	"epbench/internal/transport"
)

// The windows of a mailbox.
const (
	outbox = transport.SignalWindow + 1 + iota
	inbox
)

// margin keeps cells apart, and off any alignment.
const margin = 67

// A mailbox is a connected fabric with a cell for each peer to send from, and
// one for each peer and slot to receive in.
type mailbox struct {
	*member
	cell int64
	// edition is part of every message, so that a step can be taken again with new bytes.
	edition int
	steps   map[transport.Lane]uint64
}

// withMailbox makes a check that works with cells of a size.
func withMailbox(cell int64, run func(*mailbox) error) func(*member) error {
	return func(m *member) error {
		b := &mailbox{member: m, cell: cell, steps: map[transport.Lane]uint64{}}
		if err := inOrder(m.open, b.alloc); err != nil {
			return err
		}
		return inOrder(m.fabric.Connect, func() error { return run(b) }, m.leave)
	}
}

func (b *mailbox) alloc() error {
	for _, want := range []transport.Window{outbox, inbox} {
		got, _, err := b.fabric.Alloc(b.whole(want).Size, b.fabric.SharedPlacement())
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("window %d was numbered %d", want, got)
		}
	}
	return nil
}

// whole is all of a window, which has another size on each rank.
func (b *mailbox) whole(window transport.Window) transport.Span {
	cells := int64(b.ranks)
	if window == inbox {
		cells *= transport.Slots
	}
	return transport.Span{Window: window, Size: cells*(b.cell+margin) + margin*int64(1+b.rank)}
}

func (b *mailbox) outCell(peer int, size int64) transport.Span {
	return b.whole(outbox).Part(int64(peer)*(b.cell+margin)+margin/2, size)
}

func (b *mailbox) inCell(source int, step uint64, size int64) transport.Span {
	return b.whole(inbox).Part((int64(source)*transport.Slots+int64(step%transport.Slots))*(b.cell+margin)+margin, size)
}

// next returns a lane's next round, with every peer: size bytes into room bytes.
func (b *mailbox) next(lane transport.Lane, size, room int64) *transport.Round {
	round := transport.NewRound(lane, b.group)
	b.steps[lane]++
	round.Step = b.steps[lane]
	for i := range round.Sends {
		send, receive := &round.Sends[i], &round.Receives[i]
		send.From, send.To = b.outCell(send.Peer, size), b.inCell(b.rank, round.Step, room)
		receive.Into = b.inCell(receive.Peer, round.Step, room)
	}
	return &round
}

func (b *mailbox) message(round *transport.Round, from, to int, size int64) []byte {
	return noise(size, b.edition, int(round.Lane), int(round.Step), from, to)
}

// stage writes the messages that a round sends.
func (b *mailbox) stage(round *transport.Round) error {
	for _, send := range round.Sends {
		if err := b.write(send.From, b.message(round, b.rank, send.Peer, send.From.Size)); err != nil {
			return err
		}
	}
	return nil
}

func (b *mailbox) exchange(round *transport.Round) error {
	if err := b.stage(round); err != nil {
		return err
	}
	return b.fabric.Exchange(round)
}

// expectMessages checks that size bytes came from each of a round's sources.
func (b *mailbox) expectMessages(round *transport.Round, size int64) error {
	for _, r := range round.Receives {
		if !r.Arrived {
			return fmt.Errorf("step %d ended before the signal of rank %d was marked as arrived", round.Step, r.Peer)
		}
		if err := b.expect(r.Into, b.message(round, r.Peer, b.rank, size), "lane %d, step %d, from rank %d", round.Lane, round.Step, r.Peer); err != nil {
			return err
		}
	}
	return nil
}

// exchangeExactly also checks that the round changes nothing else in either window.
func (b *mailbox) exchangeExactly(round *transport.Round, size int64) error {
	in, out := noise(b.whole(inbox).Size, -1), noise(b.whole(outbox).Size, -2)
	for _, send := range round.Sends {
		copy(out[send.From.Offset:], b.message(round, b.rank, send.Peer, send.From.Size))
	}
	err := inOrder(
		func() error { return b.write(b.whole(inbox), in) },
		func() error { return b.write(b.whole(outbox), out) },
		b.fabric.Barrier,
		func() error { return b.fabric.Exchange(round) },
		func() error { return b.expectMessages(round, size) },
		b.fabric.Barrier, // a stray write between other ranks has landed by now
	)
	if err != nil {
		return err
	}
	for _, r := range round.Receives {
		if err := b.device.Read(in[r.Into.Offset:][:r.Into.Size], b.fabric.Addr(r.Into)); err != nil {
			return err
		}
	}
	if err := b.expect(b.whole(inbox), in, "outside the destinations of %d bytes", size); err != nil {
		return err
	}
	return b.expect(b.whole(outbox), out, "the sources of %d bytes", size)
}
