package builtin

import (
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// nowhere is the place of a pick that is dropped, or whose expert is masked.
const nowhere = -1

// Dispatch sends each token to its experts, by a routing of the pool.
// When it returns, every source's rows and counts are in this rank's memory.
func (x *Exchange) Dispatch(routing int) error {
	slot := x.beginDispatch(routing)
	if err := x.choosePeers(); err != nil {
		return err
	}
	x.place()
	if x.isHT() {
		x.addressTokens(slot)
	} else {
		x.addressPicks(slot)
	}
	if err := x.pack(slot); err != nil {
		return err
	}
	if err := x.sendRows(slot); err != nil {
		return err
	}
	// On a GPU, fetching the counts costs a launch and a sync. Only a combine that
	// sends rows or sums them needs the counts before its last kernel.
	if x.input.Kind() == device.GPU && !x.isHT() && !x.usesNetwork() {
		return nil
	}
	return x.fetchHeads()
}

func (x *Exchange) beginDispatch(routing int) (slot uint64) {
	x.routing = routing
	x.headsDue = true
	x.dispatchRound.Step++
	return x.dispatchRound.Step % transport.Slots
}

// sendRows is a dispatch's round. It sends what the outbox holds for the unmapped peers.
func (x *Exchange) sendRows(slot uint64) error {
	round := &x.dispatchRound
	for i := range round.Sends {
		if p := &x.peers[round.Sends[i].Peer]; !p.mapped {
			round.Sends[i].From = p.outbox.Part(0, p.headOut+p.out.Rows*x.layout.PackedStride)
			round.Sends[i].To = p.there.Arrivals[slot]
		}
		if p := &x.peers[round.Receives[i].Peer]; !p.mapped {
			round.Receives[i].Into = p.here.Arrivals[slot]
		}
	}
	if err := x.exchange(round); err != nil {
		return err
	}
	x.forgetMasked()
	return nil
}

// place counts the picks for each expert, and gives each pick its place among
// those that go to its rank.
func (x *Exchange) place() {
	picks, counts := x.pool.Routings[x.routing].Picks, int32s(x.countsOut)
	clear(counts)
	for _, expert := range picks {
		if expert != workload.Dropped {
			counts[expert]++
		}
	}
	for rank := range x.peers {
		p := &x.peers[rank]
		p.out = engine.Load{}
		for expert := p.firstExpert; p.inDispatch && expert < p.firstExpert+p.experts; expert++ {
			x.nextPlace[expert] = int32(p.out.Picks)
			p.out.Picks += int64(counts[expert])
		}
	}
	for pick, expert := range picks {
		if expert == workload.Dropped || !x.peers[x.pool.Owner[expert]].inDispatch {
			x.placed[pick] = nowhere
			continue
		}
		x.placed[pick] = x.nextPlace[expert]
		x.nextPlace[expert]++
	}
}

// addressPicks gives each pick a row of its own.
func (x *Exchange) addressPicks(slot uint64) {
	for pick, expert := range x.pool.Routings[x.routing].Picks {
		x.rows[pick] = 0
		if place := x.placed[pick]; place != nowhere {
			p := &x.peers[x.pool.Owner[expert]]
			p.out.Rows++
			x.rows[pick] = p.target[slot].Add(p.headOut + int64(place)*x.layout.PackedStride)
		}
	}
}

// pack stores the counts, any table, and the rows in each peer's slab.
func (x *Exchange) pack(slot uint64) error {
	x.copies = x.copies[:0]
	for rank := range x.peers {
		p := &x.peers[rank]
		if !p.inDispatch {
			continue
		}
		x.copies = append(x.copies, device.Copy{To: p.target[slot], From: x.countsOut.Addr().Add(4 * int64(p.firstExpert)), Size: 4 * int64(p.experts)})
		if x.isHT() {
			x.sendTable(rank, slot)
		}
	}
	x.scatter.Copies = x.copies
	x.scatter.Stamp = uint32(x.dispatchRound.Step)
	if err := x.device.Scatter(&x.scatter); err != nil {
		return err
	}
	return x.device.Sync()
}
