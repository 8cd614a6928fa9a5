package ep

import (
	"fmt"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// Dispatch sends each token to its experts, by the next routing of the pool.
// When it returns, every source's rows are in this rank's device memory and
// their counts are on the host.
func (x *Exchange) Dispatch() error {
	round := &x.dispatchRound
	x.routing = int(round.Step % uint64(len(x.pool)))
	round.Step++
	slot := round.Step % transport.Slots

	x.place(slot)
	if err := x.pack(slot); err != nil {
		return err
	}
	for i := range round.Sends {
		if p := &x.peers[round.Sends[i].Peer]; !p.mapped {
			round.Sends[i].From = p.outbox.Part(0, p.countsSize+p.rowsOut*x.layout.PackedStride)
			round.Sends[i].To = p.there.Arrivals[slot]
		}
		if p := &x.peers[round.Receives[i].Peer]; !p.mapped {
			round.Receives[i].Into = p.here.Arrivals[slot]
		}
	}
	if err := x.fabric.Exchange(round); err != nil {
		return err
	}
	return x.readCounts(slot)
}

// place counts the picks for each expert, and gives each pick its row.
func (x *Exchange) place(slot uint64) {
	picks, counts := x.pool[x.routing].Picks, int32s(x.countsOut)
	clear(counts)
	for _, expert := range picks {
		if expert != workload.Dropped {
			counts[expert]++
		}
	}
	for rank := range x.peers {
		p := &x.peers[rank]
		var rows int32
		for expert := p.firstExpert; expert < p.firstExpert+p.experts; expert++ {
			x.nextRow[expert] = rows
			rows += counts[expert]
		}
		p.rowsOut = int64(rows)
	}
	for pick, expert := range picks {
		if expert == workload.Dropped {
			x.rows[pick] = 0
			continue
		}
		p, row := &x.peers[x.owner[expert]], x.nextRow[expert]
		x.nextRow[expert]++
		x.placed[pick] = row
		x.rows[pick] = p.target[slot].Add(p.countsSize + int64(row)*x.layout.PackedStride)
	}
}

// pack stores the counts and the rows in each peer's slab.
func (x *Exchange) pack(slot uint64) error {
	for rank := range x.peers {
		p := &x.peers[rank]
		x.copies[rank] = device.Copy{To: p.target[slot], From: x.countsOut.Addr().Add(4 * int64(p.firstExpert)), Size: 4 * int64(p.experts)}
	}
	if err := x.device.Copy(x.copies); err != nil {
		return err
	}
	x.scatter.Stamp = uint32(x.dispatchRound.Step)
	if err := x.device.Scatter(&x.scatter); err != nil {
		return err
	}
	return x.device.Sync()
}

// readCounts brings the counts that came with the rows to the host.
func (x *Exchange) readCounts(slot uint64) error {
	size := 4 * int64(x.peers[x.rank].experts)
	for rank := range x.peers {
		x.copies[rank] = device.Copy{To: x.countsIn.Addr().Add(int64(rank) * size), From: x.fabric.Addr(x.peers[rank].here.Arrivals[slot]), Size: size}
	}
	if err := x.device.Flush(); err != nil {
		return err
	}
	if err := x.device.Copy(x.copies); err != nil {
		return err
	}
	if err := x.device.Sync(); err != nil {
		return err
	}
	for rank := range x.peers {
		var rows int64
		for _, count := range x.countsFrom(rank) {
			rows += int64(uint32(count))
		}
		if rows > x.rowsIn[rank] {
			return fmt.Errorf("the counts from rank %d were damaged on the way: they announce %d rows, and it sends at most %d", rank, rows, x.rowsIn[rank])
		}
		x.peers[rank].rowsIn = rows
	}
	return nil
}
