package builtin

import (
	"errors"
	"slices"
	"unsafe"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// The windows, in the order of their allocation.
const (
	arrivalsWindow = transport.SignalWindow + 1 + iota
	outputsWindow
	outboxWindow
	returnsWindow
	partialsWindow // only under HT
	windowCount
)

// shifts is how many places the experts' outputs take turns to be read from,
// each a row further on. Timed steps never rewrite them, so without it what an
// earlier step left in either slot would pass for the last step's.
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

// layOut gives each peer its slabs.
func (x *Exchange) layOut() (s sizes) {
	packed, wide := x.layout.PackedStride, x.layout.WideStride
	for rank := range x.peers {
		p := &x.peers[rank]
		p.mapped, p.roomOut, p.roomIn = x.fabric.Maps(rank), x.pool.Carried(x.mostOut[rank]), x.pool.Carried(x.mostIn[rank])
		p.headOut, p.headIn = x.countsSize(rank)+x.tableSize(p.roomOut.Rows), x.countsSize(x.rank)+x.tableSize(p.roomIn.Rows)
		p.firstExpert, p.experts = x.work.ExpertsOf(rank)
		p.here.Outputs = s.take(outputsWindow, p.roomIn.Picks*wide)
		p.here.Outputs.Size += (shifts - 1) * wide
		for slot := range transport.Slots {
			p.here.Arrivals[slot], p.here.Replies[slot] = s.take(arrivalsWindow, p.headIn+p.roomIn.Rows*packed), p.here.Outputs
			if !p.mapped {
				p.here.Returns[slot] = s.take(returnsWindow, p.roomOut.Rows*wide)
			}
		}
		if !p.mapped {
			p.outbox = s.take(outboxWindow, p.headOut+p.roomOut.Rows*packed)
		}
	}
	s.windows[outputsWindow] += (shifts - 1) * wide
	if x.isHT() {
		x.layOutPartials(&s)
	}
	x.layOutSpares(&s)
	return s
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
		p.tableOutAt, p.tableInAt, p.firstPartial = s.tablesOut, s.tablesIn, s.partials
		s.tablesOut += x.tableSize(p.roomOut.Rows)
		s.tablesIn += x.weightsAt(p.roomIn.Rows)
		s.partials += p.roomIn.Rows
	}
}

func (x *Exchange) allocate() error {
	s := x.layOut()
	last, replies := returnsWindow, outputsWindow
	if x.isHT() {
		last, replies = partialsWindow, partialsWindow
	}
	for window := arrivalsWindow; window <= last; window++ {
		place := device.Private
		if window == arrivalsWindow || window == replies {
			place = x.fabric.SharedPlacement()
		}
		var err error
		if _, x.windows[window], err = x.fabric.Alloc(s.windows[window], place); err != nil {
			return err
		}
	}

	type buffer struct {
		region **device.Region
		size   int64
		place  device.Placement
	}
	tokens, experts, weights := int64(x.pool.Tokens()), int64(x.peers[x.rank].experts), x.reduceWeights()
	buffers := []buffer{
		{&x.input, tokens * x.layout.ForScatter().WideStride, device.Private},
		{&x.combined, tokens * x.layout.WideStride, device.Private},
		{&x.weights, 4 * int64(len(weights)) * int64(len(x.rows)), device.Private},
		{&x.countsOut, 4 * int64(x.work.Experts), device.Staging},
		{&x.countsIn, 4 * experts * int64(len(x.peers)), device.Staging},
	}
	if x.isHT() {
		x.stops, x.terms = make([]stop, len(x.rows)), make([]device.Ptr, s.partials*int64(x.work.TopK))
		buffers = append(buffers, buffer{&x.weightsIn, x.entriesSize(s.partials), device.Private},
			buffer{&x.tablesOut, s.tablesOut, device.Staging}, buffer{&x.tablesIn, s.tablesIn, device.Staging})
	}
	for _, b := range buffers {
		var err error
		if *b.region, err = x.device.Alloc(b.size, b.place); err != nil {
			return err
		}
		if err := transport.Touch(x.group, *b.region, transport.Span{Size: b.size}, true); err != nil {
			return err
		}
	}
	for index, values := range weights {
		if err := x.device.Write(x.weightsOf(index), device.AsBytes(values)); err != nil {
			return err
		}
	}
	return nil
}

// reduceWeights are those of a combine's last kernel, by routing. Partial sums
// have been weighted already, so under HT one set of ones serves for all.
func (x *Exchange) reduceWeights() (weights [][]float32) {
	if x.isHT() {
		return [][]float32{slices.Repeat([]float32{1}, len(x.rows))}
	}
	for _, routing := range x.pool.Routings {
		weights = append(weights, routing.Weights)
	}
	return weights
}

func (x *Exchange) weightsOf(routing int) device.Ptr {
	return x.weights.Addr().Add(4 * int64(routing) * int64(len(x.rows)))
}

// Free frees the rank's own buffers. Its windows are the fabric's to free.
func (x *Exchange) Free() error {
	var errs []error
	for _, region := range []*device.Region{x.input, x.combined, x.weights, x.countsOut, x.countsIn, x.weightsIn, x.tablesOut, x.tablesIn} {
		if region != nil {
			errs = append(errs, region.Free())
		}
	}
	return errors.Join(errs...)
}

func int32s(region *device.Region) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(region.Bytes()))), region.Size()/4)
}
