package builtin

import (
	"encoding/binary"
	"fmt"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
)

// Received implements engine.Buffers. The counts at the head of a source's slab say
// which expert each place belongs to, and the rows' labels say whose rows they are.
// A place whose row is stale, or that no row claims, keeps an Invalid token.
func (x *Exchange) Received() (all []engine.Arrival, err error) {
	rows, err := x.RowsReceived()
	if err != nil {
		return nil, err
	}
	all = make([]engine.Arrival, 0, rows)
	for source := range x.peers {
		if !x.peers[source].inDispatch {
			continue
		}
		first := len(all)
		all = x.appendPlaces(all, source)
		if x.isHT() {
			err = x.readTable(source, all[first:])
		} else {
			err = x.readLabels(source, all[first:])
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// appendPlaces adds an arrival for each pick that a source's counts announce.
func (x *Exchange) appendPlaces(arrivals []engine.Arrival, source int) []engine.Arrival {
	place := x.peers[source].here.FirstPlace + shift(x.combineRound.Step+1)
	for local, count := range x.countsFrom(source) {
		expert := x.peers[x.rank].firstExpert + local
		for range count {
			arrivals = append(arrivals, engine.Arrival{Expert: expert, Source: source, Token: engine.Invalid, Place: place})
			place++
		}
	}
	return arrivals
}

// readLabels identifies a source's arrivals under LL, where each has a row of its own.
func (x *Exchange) readLabels(source int, arrivals []engine.Arrival) error {
	for row := range arrivals {
		a := &arrivals[row]
		a.Row = int64(row)
		label, fresh, err := x.readLabel(source, a.Row)
		if err != nil {
			return err
		}
		if fresh {
			a.Token = int(label.Token)
			a.Slot = int(label.Pick)
		}
	}
	return nil
}

// readTable identifies them under HT, where a token comes once and the table hands it to its experts.
func (x *Exchange) readTable(source int, arrivals []engine.Arrival) error {
	p, topK := &x.peers[source], x.work.TopK
	weights := make([]float32, p.in.Rows*int64(topK))
	weightsAt := x.slabFrom(source).Add(x.countsSize(x.rank) + x.weightsAt(p.roomIn.Rows))
	if err := x.device.Read(device.AsBytes(weights), weightsAt); err != nil {
		return err
	}
	seen := make([]bool, x.work.Tokens[source])
	for row := range p.in.Rows {
		label, fresh, err := x.readLabel(source, row)
		if err != nil {
			return err
		}
		if !fresh || seen[label.Token] {
			continue
		}
		seen[label.Token] = true
		for slot, place := range x.tableFrom(p).places(row, topK) {
			if place == nowhere || arrivals[place].Token != engine.Invalid {
				continue
			}
			a := &arrivals[place]
			a.Token = int(label.Token)
			a.Slot = slot
			a.Row = row
			a.Weight = weights[int(row)*topK+slot]
			a.HasWeight = true
		}
	}
	return nil
}

// readLabel also says whether the source can have sent that label in the latest dispatch.
func (x *Exchange) readLabel(source int, row int64) (label device.Label, fresh bool, err error) {
	var raw [device.LabelSize]byte
	if err := x.device.Read(raw[:], x.arrival(source, row).Add(x.layout.LabelAt)); err != nil {
		return label, false, err
	}
	if _, err := binary.Decode(raw[:], binary.LittleEndian, &label); err != nil {
		return label, false, err
	}
	fresh = int(label.Source) == source && label.Stamp == uint32(x.dispatchRound.Step) &&
		int(label.Pick) < x.work.TopK && int(label.Token) < x.work.Tokens[source]
	return label, fresh, x.group.Working()
}

// slabFrom is where a source's part of the latest dispatch lies.
func (x *Exchange) slabFrom(source int) device.Ptr {
	return x.fabric.Addr(x.peers[source].here.Arrivals[x.dispatchRound.Step%transport.Slots])
}

// arrival is the address of a row that a source sent in the latest dispatch.
func (x *Exchange) arrival(source int, row int64) device.Ptr {
	return x.slabFrom(source).Add(x.peers[source].headIn + row*x.layout.PackedStride)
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
