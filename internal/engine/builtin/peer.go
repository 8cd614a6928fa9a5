package builtin

import (
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
)

// slabs is the room that one rank keeps for another.
type slabs struct {
	// Arrivals takes the other's counts, any table, and then its packed rows.
	// Under LL they are sorted by expert, and under HT by token.
	Arrivals [transport.Slots]transport.Span
	// Outputs holds a wide row for each of the other's picks, sorted by expert.
	Outputs transport.Span
	// FirstPlace is the number of the first of those rows, among all of the rank's outputs.
	FirstPlace int64
	// Replies is what the other's combine takes: the Outputs themselves under LL,
	// and under HT a partial sum for each row.
	Replies [transport.Slots]transport.Span
	// Returns takes the other's Replies, where they cannot be read in place.
	Returns [transport.Slots]transport.Span
}

// A peer is any rank, this one included.
type peer struct {
	mapped               bool
	firstExpert, experts int
	roomOut, roomIn      engine.Load
	headOut, headIn      int64 // bytes before the rows of a slab
	here, there          slabs
	spares               []slabs        // the next one replaces here when the peer is lost
	outbox               transport.Span // where rows wait to be sent, unless mapped

	// Where the kernels put the peer's slab, and find its replies.
	target, source [transport.Slots]device.Ptr
	addressesKnown bool

	// What the latest dispatch moved, and whether the peer had a part in each half.
	out, in               engine.Load
	inDispatch, inCombine bool

	// For HT.
	tableOutAt, tableInAt int64 // in tablesOut and tablesIn
	firstPartial          int64 // among all sources' partial sums
	lastToken             int   // the latest token that was given a row
}

// Connect connects the fabric and finds this rank's slabs on its peers. All
// ranks call it together.
func (x *Exchange) Connect() error {
	here := make([]slabs, len(x.peers))
	for rank := range x.peers {
		here[rank] = x.peers[rank].here
	}
	there, err := transport.Alltoall(x.group, here)
	if err != nil {
		return err
	}
	if err := x.fabric.Connect(); err != nil {
		return err
	}
	for rank := range x.peers {
		x.peers[rank].there = there[rank]
		x.peers[rank].addressesKnown = false
	}
	return x.choosePeers()
}

// findAddresses points the kernels at a peer's own memory if it is mapped, and otherwise
// at the buffers that the transport sends from and receives into.
func (x *Exchange) findAddresses(rank int) error {
	p := &x.peers[rank]
	for slot := range transport.Slots {
		if !p.mapped {
			p.target[slot] = x.fabric.Addr(p.outbox)
			p.source[slot] = x.fabric.Addr(p.here.Returns[slot])
			continue
		}
		var err error
		if p.target[slot], err = x.fabric.Map(rank, p.there.Arrivals[slot]); err != nil {
			return err
		}
		if p.source[slot], err = x.fabric.Map(rank, p.there.Replies[slot]); err != nil {
			return err
		}
	}
	p.addressesKnown = true
	return nil
}
