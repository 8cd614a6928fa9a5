package builtin

import (
	"encoding/binary"
	"fmt"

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

// filled is the length of a source's slab as its head announces it. A slab has room for the busiest
// routing, and copying all of it would time bytes that were never sent.
func (x *Exchange) filled(source int, slab []byte) int64 {
	counts := slab[:4*x.peers[x.rank].experts]
	if x.isHT() {
		counts = slab[x.countsSize(x.rank):][:4] // the table starts with its rows
	}
	var rows int64
	for ; len(counts) > 0; counts = counts[4:] {
		rows += int64(binary.NativeEndian.Uint32(counts))
	}
	p := &x.peers[source]
	return p.headIn + min(rows, p.roomIn.Rows)*x.layout.PackedStride
}

// fetchHeads brings the counts that came with the latest dispatch's rows, and any tables,
// to the host, unless they are there already.
func (x *Exchange) fetchHeads() error {
	if !x.headsDue {
		return nil
	}
	if err := x.device.Copy(x.headCopies()); err != nil {
		return err
	}
	if err := x.device.Sync(); err != nil {
		return err
	}
	return x.noteHeads()
}

// headCopies lists the copies that fetch the heads.
func (x *Exchange) headCopies() []device.Copy {
	slot := x.dispatchRound.Step % transport.Slots
	size := 4 * int64(x.peers[x.rank].experts)
	x.copies = x.copies[:0]
	for rank := range x.peers {
		p := &x.peers[rank]
		if !p.inDispatch {
			continue
		}
		x.copies = append(x.copies, device.Copy{To: x.countsIn.Addr().Add(int64(rank) * size), From: x.fabric.Addr(p.here.Arrivals[slot]), Size: size})
		if x.isHT() {
			x.fetchTable(rank, slot)
		}
	}
	return x.copies
}

// noteHeads reads the heads, once the copies from headCopies have finished.
func (x *Exchange) noteHeads() error {
	x.headsDue = false
	for rank := range x.peers {
		if err := x.noteArrivals(rank); err != nil {
			return err
		}
	}
	return nil
}

// noteArrivals adds up what a source sent, and rejects counts that exceed its slab.
func (x *Exchange) noteArrivals(source int) error {
	p := &x.peers[source]
	p.in = engine.Load{}
	if !p.inDispatch {
		clear(x.countsFrom(source))
		return nil
	}
	var picks int64
	for _, count := range x.countsFrom(source) {
		picks += int64(uint32(count))
	}
	if picks > p.roomIn.Picks {
		return fmt.Errorf("the counts from rank %d were corrupted in transit: they announce %d rows, but it sends at most %d", source, picks, p.roomIn.Picks)
	}
	if x.isHT() {
		return x.noteTable(source, picks)
	}
	p.in = engine.Load{Picks: picks, Rows: picks}
	return nil
}
