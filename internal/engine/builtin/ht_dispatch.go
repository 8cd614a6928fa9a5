package builtin

import (
	"fmt"
	"math"
	"slices"

	"epbench/internal/device"
	"epbench/internal/engine"
)

// A table travels ahead of a source's rows under HT, where a row serves all of
// its token's picks on that rank. It starts with the number of rows. For each
// row that there is room for, it then has the place of each of the token's
// picks, or nowhere for those of other ranks. Their weights follow, shaped alike.
type table []int32

// tableSize is the room for the table of that many rows, and 0 under LL.
func (x *Exchange) tableSize(rows int64) int64 {
	if !x.isHT() {
		return 0
	}
	return device.AlignUp(x.weightsAt(rows)+x.entriesSize(rows), 64)
}

func (x *Exchange) entriesSize(rows int64) int64 { return 4 * rows * int64(x.work.TopK) }
func (x *Exchange) weightsAt(rows int64) int64   { return 4 + x.entriesSize(rows) }

func (x *Exchange) tableTo(p *peer) table   { return int32s(x.tablesOut)[p.tableOutAt/4:] }
func (x *Exchange) tableFrom(p *peer) table { return int32s(x.tablesIn)[p.tableInAt/4:] }

func (t table) places(row int64, topK int) []int32 { return t[1+row*int64(topK):][:topK] }

// A destination is a rank that a token went to, and its row there. Destinations sort by rank.
type destination uint64

const noDestination destination = math.MaxUint64

func (d destination) rank() int  { return int(d >> 32) }
func (d destination) row() int32 { return int32(d) }

// addressTokens gives each token one row on each rank that it picks, and fills in
// the tables. The row goes by the token's first pick there.
func (x *Exchange) addressTokens(slot uint64) {
	routing, topK := x.pool.Routings[x.routing], x.work.TopK
	for rank := range x.peers {
		x.peers[rank].lastToken = -1
	}
	for pick, expert := range routing.Picks {
		x.rows[pick] = 0
		x.destinations[pick] = noDestination
		if x.placed[pick] == nowhere {
			continue
		}
		rank, token, k := x.pool.Owner[expert], pick/topK, pick%topK
		p := &x.peers[rank]
		t := x.tableTo(p)
		if p.lastToken != token {
			row := p.out.Rows
			p.lastToken = token
			p.out.Rows = row + 1
			x.rows[pick] = p.target[slot].Add(p.headOut + row*x.layout.PackedStride)
			x.destinations[pick] = destination(rank)<<32 | destination(row)
			places := t.places(row, topK)
			for i := range places {
				places[i] = nowhere
			}
		}
		t.places(p.out.Rows-1, topK)[k] = x.placed[pick]
		t.places(p.roomOut.Rows+p.out.Rows-1, topK)[k] = int32(math.Float32bits(routing.Weights[pick]))
	}
	for destinations := range slices.Chunk(x.destinations, topK) {
		slices.Sort(destinations)
	}
}

// sendTable lists the copy that puts a peer's table in its slab.
func (x *Exchange) sendTable(rank int, slot uint64) {
	p := &x.peers[rank]
	x.tableTo(p)[0] = int32(p.out.Rows)
	x.copies = append(x.copies, device.Copy{
		To: p.target[slot].Add(x.countsSize(rank)), From: x.tablesOut.Addr().Add(p.tableOutAt), Size: x.tableSize(p.roomOut.Rows),
	})
}

// fetchTable lists the copies that bring a source's places to the host, and set
// its weights beside the other sources', where one kernel can take them all.
func (x *Exchange) fetchTable(source int, slot uint64) {
	p := &x.peers[source]
	arrived, weightsAt := x.fabric.Addr(p.here.Arrivals[slot]).Add(x.countsSize(x.rank)), x.weightsAt(p.roomIn.Rows)
	x.copies = append(x.copies,
		device.Copy{To: x.tablesIn.Addr().Add(p.tableInAt), From: arrived, Size: weightsAt},
		device.Copy{To: x.weightsIn.Addr().Add(x.entriesSize(p.firstPartial)), From: arrived.Add(weightsAt), Size: x.entriesSize(p.roomIn.Rows)})
}

// noteTable refuses a table that would have a kernel read past a source's outputs.
func (x *Exchange) noteTable(source int, picks int64) error {
	p := &x.peers[source]
	t := x.tableFrom(p)
	rows := int64(uint32(t[0]))
	if rows > p.roomIn.Rows {
		return fmt.Errorf("the table from rank %d was corrupted in transit: it announces %d rows, but that rank sends at most %d", source, rows, p.roomIn.Rows)
	}
	for _, place := range t[1:][:rows*int64(x.work.TopK)] {
		if place < nowhere || int64(place) >= picks {
			return fmt.Errorf("the table from rank %d was corrupted in transit: it names pick %d, but the counts announce %d", source, place, picks)
		}
	}
	p.in = engine.Load{Picks: picks, Rows: rows}
	return nil
}
