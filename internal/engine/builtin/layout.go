package builtin

import (
	"epbench/internal/device"
	"epbench/internal/transport"
)

// shifts is the number of row offsets that successive steps read the experts' outputs from. Timed steps
// never rewrite the outputs, so with one offset, data that an earlier step left in either slot would
// verify as the last step's. There must be more offsets than slots.
const shifts = transport.Slots + 1

// sizes are those of a rank's buffers.
type sizes struct {
	windows             [windowCount]int64
	tablesOut, tablesIn int64
	partials            int64 // rows in a slot
}

func (s *sizes) take(window transport.Window, size int64) transport.Span {
	span := transport.Span{Window: window, Offset: s.windows[window], Size: size}
	s.windows[window] += size
	return span
}

// slabAlignment is a GPU's cache line. A warp's store that starts in the middle of a line touches one extra line.
const slabAlignment = 128

// takeSlab is take for a span that starts on a cache line.
func (s *sizes) takeSlab(window transport.Window, size int64) transport.Span {
	s.windows[window] = device.AlignUp(s.windows[window], slabAlignment)
	return s.take(window, size)
}

// layOut gives each peer its slabs.
func (x *Exchange) layOut() (s sizes) {
	for rank := range x.peers {
		p := &x.peers[rank]
		p.mapped = x.fabric.Maps(rank)
		p.roomOut = x.pool.Carried(x.mostOut[rank])
		p.roomIn = x.pool.Carried(x.mostIn[rank])
		p.headOut = x.headSize(rank, p.roomOut.Rows)
		p.headIn = x.headSize(x.rank, p.roomIn.Rows)
		p.firstExpert, p.experts = x.work.ExpertsOf(rank)
	}
	x.places = x.layOutOutputs(&s, outputsWindow, 0)
	if x.pinned {
		x.pinnedPlaces = x.layOutOutputs(&s, outboxWindow, x.places)
	}
	for rank := range x.peers {
		x.layOutSlabs(&s, &x.peers[rank])
	}
	if x.isHT() {
		x.layOutPartials(&s)
	}
	x.layOutSpares(&s)
	return s
}

// headSize is the bytes before the rows of a slab on a rank.
func (x *Exchange) headSize(rank int, rows int64) int64 {
	return device.AlignUp(x.countsSize(rank)+x.tableSize(rows), slabAlignment)
}

// layOutOutputs puts the outputs that belong in a window at its start, and counts their places.
func (x *Exchange) layOutOutputs(s *sizes, window transport.Window, firstPlace int64) (places int64) {
	wide := x.layout.WideStride
	for rank := range x.peers {
		p := &x.peers[rank]
		home := outputsWindow
		if x.pinned && !p.mapped && !x.isHT() {
			home = outboxWindow
		}
		if home != window {
			continue
		}
		p.here.Outputs = s.take(window, p.roomIn.Picks*wide)
		p.here.Outputs.Size += (shifts - 1) * wide
		p.here.FirstPlace = firstPlace + p.here.Outputs.Offset/wide
	}
	s.windows[window] += (shifts - 1) * wide
	return s.windows[window] / wide
}

func (x *Exchange) layOutSlabs(s *sizes, p *peer) {
	arrivals := arrivalsWindow
	if x.pinned && !p.mapped {
		arrivals = returnsWindow
	}
	for slot := range transport.Slots {
		p.here.Arrivals[slot] = s.takeSlab(arrivals, p.headIn+p.roomIn.Rows*x.layout.PackedStride)
		p.here.Replies[slot] = p.here.Outputs
		if !p.mapped {
			p.here.Returns[slot] = s.takeSlab(returnsWindow, p.roomOut.Rows*x.layout.WideStride)
		}
	}
	if !p.mapped {
		p.outbox = s.takeSlab(outboxWindow, p.headOut+p.roomOut.Rows*x.layout.PackedStride)
	}
}

// layOutPartials keeps each slot's partial sums together, for one kernel to write.
func (x *Exchange) layOutPartials(s *sizes) {
	for slot := range transport.Slots {
		for rank := range x.peers {
			p := &x.peers[rank]
			p.here.Replies[slot] = s.take(partialsWindow, p.roomIn.Rows*x.layout.WideStride)
		}
	}
	for rank := range x.peers {
		p := &x.peers[rank]
		p.tableOutAt = s.tablesOut
		p.tableInAt = s.tablesIn
		p.firstPartial = s.partials
		s.tablesOut += x.tableSize(p.roomOut.Rows)
		s.tablesIn += x.weightsAt(p.roomIn.Rows)
		s.partials += p.roomIn.Rows
	}
}
