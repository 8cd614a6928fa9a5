package builtin

import (
	"slices"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
)

// A Queued is an Exchange under LL whose kernels a device.Queue runs. The queue synchronises with the mapped peers
// itself. The host still manages the buffers and the masks, and runs the rounds with the other peers.
type Queued struct {
	*Exchange
	// Relayed says that some peers are not mapped, whether or not they are masked. All ranks agree on it.
	Relayed bool
}

// NewQueued is New for a Queued.
func NewQueued(plan *Plan, dev device.Device, fabric *transport.Fabric) (Queued, error) {
	// Staging would wait for the stream, and the stream waits for the round.
	plan.pinned = fabric.Stages()
	x, err := New(plan, dev, fabric)
	if err != nil {
		return Queued{}, err
	}
	for _, round := range []*transport.Round{&x.dispatchRound, &x.combineRound} {
		round.Sends = slices.DeleteFunc(round.Sends, func(s transport.Send) bool { return fabric.Maps(s.Peer) })
		round.Receives = slices.DeleteFunc(round.Receives, func(r transport.Receive) bool { return fabric.Maps(r.Peer) })
	}
	return Queued{Exchange: x, Relayed: len(x.dispatchRound.Sends) > 0}, nil
}

// QueueSetup fills in all that follows from the buffers and the routings.
func (x Queued) QueueSetup() device.QueueSetup {
	setup := device.QueueSetup{
		Scatter: x.scatter, Reduce: x.reduce, Owner: x.pool.Owner, Rank: x.rank, Ranks: len(x.peers),
		Shifts: shifts, Relayed: x.Relayed, NICWrites: x.Relayed && !x.pinned,
	}
	for _, routing := range x.pool.Routings {
		setup.Picks = append(setup.Picks, routing.Picks)
	}
	return setup
}

// DescribePeers settles who has a part in the next steps, and fills in all but their flags.
func (x Queued) DescribePeers(dispatching bool, peers []device.QueuePeer) error {
	if dispatching {
		if err := x.choosePeers(); err != nil {
			return err
		}
	}
	for rank := range x.peers {
		p := &x.peers[rank]
		peers[rank] = device.QueuePeer{
			Target: p.target, Source: p.source, Head: p.headOut, Room: p.roomIn.Rows,
			FirstExpert: p.firstExpert, Experts: p.experts, Mapped: p.mapped,
			InDispatch: p.inDispatch, InCombine: p.inDispatch && !x.fabric.Masked(rank),
		}
		for slot, span := range p.here.Arrivals {
			peers[rank].Arrivals[slot] = x.fabric.Addr(span)
		}
	}
	return nil
}

// NextGroup numbers the steps that come next. The routing counts only if they dispatch.
func (x Queued) NextGroup(kind device.StepKind, routing int) device.StepGroup {
	if !kind.Dispatch {
		routing = x.routing
	}
	return device.StepGroup{
		StepKind: kind, Routing: routing,
		FirstDispatch: x.dispatchRound.Step + 1, FirstCombine: x.combineRound.Step + 1,
	}
}

// RelayDispatch is the host's part of a dispatch, given the rows that the outbox holds for each rank.
func (x Queued) RelayDispatch(routing int, sent []uint32) error {
	for _, send := range x.dispatchRound.Sends {
		x.peers[send.Peer].out = loadOf(sent[send.Peer])
	}
	return x.sendRows(x.beginDispatch(routing))
}

// RelayCombine is the host's part of a combine, given the rows that came from each rank.
func (x Queued) RelayCombine(received []uint32) error {
	for _, send := range x.combineRound.Sends {
		x.peers[send.Peer].in = loadOf(received[send.Peer])
	}
	x.combineRound.Step++
	return x.sendReplies()
}

func loadOf(rows uint32) engine.Load { return engine.Load{Picks: int64(rows), Rows: int64(rows)} }

// ReadTerm implements engine.TermReader. It reads the term where the reduce kernel should have.
func (x Queued) ReadTerm(pick, channel int) (value uint16, found bool, err error) {
	x.place()
	x.findOutputs()
	return x.Exchange.ReadTerm(pick, channel)
}
