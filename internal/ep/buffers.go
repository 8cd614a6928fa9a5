package ep

import (
	"errors"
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
	windowCount
)

// shifts is how many places the experts' outputs take turns to be read from,
// each a row further on. Timed steps never rewrite them, so without it what an
// earlier step left in either slot would pass for the last step's.
const shifts = transport.Slots + 1

// slabs is the room that one rank keeps for another.
type slabs struct {
	// Arrivals takes the other's counts, then its packed rows, sorted by expert.
	Arrivals [transport.Slots]transport.Span
	// Outputs holds a wide row for each of those rows.
	Outputs transport.Span
	// Returns takes the other's Outputs, where they cannot be read in place.
	Returns [transport.Slots]transport.Span
}

// A peer is any rank, this one included.
type peer struct {
	mapped               bool
	firstExpert, experts int
	countsSize           int64
	here, there          slabs
	outbox               transport.Span // where rows wait to be sent, unless mapped

	// Where the kernels put the peer's slab, and find its experts' outputs.
	target, source [transport.Slots]device.Ptr
	// Rows in the latest dispatch.
	rowsOut, rowsIn int64
}

// layOut gives each peer its slabs, and returns the size of each window.
func (x *Exchange) layOut() (sizes [windowCount]int64) {
	take := func(window transport.Window, size int64) transport.Span {
		span := transport.Span{Window: window, Offset: sizes[window], Size: size}
		sizes[window] += size
		return span
	}
	packed, wide := x.layout.PackedStride, x.layout.WideStride
	for rank := range x.peers {
		p := &x.peers[rank]
		p.mapped, p.countsSize = x.fabric.Maps(rank), x.countsSize(rank)
		p.firstExpert, p.experts = x.work.ExpertsOf(rank)
		p.here.Outputs = take(outputsWindow, x.rowsIn[rank]*wide)
		p.here.Outputs.Size += (shifts - 1) * wide
		for slot := range transport.Slots {
			p.here.Arrivals[slot] = take(arrivalsWindow, x.countsSize(x.rank)+x.rowsIn[rank]*packed)
			if !p.mapped {
				p.here.Returns[slot] = take(returnsWindow, x.rowsOut[rank]*wide)
			}
		}
		if !p.mapped {
			p.outbox = take(outboxWindow, p.countsSize+x.rowsOut[rank]*packed)
		}
	}
	sizes[outputsWindow] += (shifts - 1) * wide
	return sizes
}

func (x *Exchange) allocate() error {
	sizes := x.layOut()
	for window := arrivalsWindow; window < windowCount; window++ {
		place := device.Private
		if window == arrivalsWindow || window == outputsWindow {
			place = x.fabric.SharedPlacement()
		}
		var err error
		if _, x.windows[window], err = x.fabric.Alloc(sizes[window], place); err != nil {
			return err
		}
	}

	tokens, experts := int64(x.tokens()), int64(x.peers[x.rank].experts)
	for _, own := range []struct {
		region **device.Region
		size   int64
		place  device.Placement
	}{
		{&x.input, tokens * x.layout.WideStride, device.Private},
		{&x.combined, tokens * x.layout.WideStride, device.Private},
		{&x.weights, 4 * int64(len(x.pool)) * int64(len(x.rows)), device.Private},
		{&x.countsOut, 4 * int64(x.work.Experts), device.Staging},
		{&x.countsIn, 4 * experts * int64(len(x.peers)), device.Staging},
	} {
		var err error
		if *own.region, err = x.device.Alloc(own.size, own.place); err != nil {
			return err
		}
		if err := transport.Touch(x.group, *own.region, transport.Span{Size: own.size}, true); err != nil {
			return err
		}
	}
	for index, routing := range x.pool {
		if err := x.device.Write(x.weightsOf(index), device.AsBytes(routing.Weights)); err != nil {
			return err
		}
	}
	return nil
}

func (x *Exchange) weightsOf(routing int) device.Ptr {
	return x.weights.Addr().Add(4 * int64(routing) * int64(len(x.rows)))
}

// Connect connects the fabric and finds this rank's slabs on its peers. All
// ranks call it together.
func (x *Exchange) Connect() error {
	here := make([]slabs, len(x.peers))
	for rank := range x.peers {
		here[rank] = x.peers[rank].here
	}
	there, err := alltoall(x.group, here)
	if err != nil {
		return err
	}
	if err := x.fabric.Connect(); err != nil {
		return err
	}
	for rank := range x.peers {
		x.peers[rank].there = there[rank]
		if err := x.aim(rank); err != nil {
			return err
		}
	}
	return nil
}

// aim points the kernels at a peer's own memory if it is mapped, and otherwise
// at the buffers that the transport sends from and receives into.
func (x *Exchange) aim(rank int) error {
	p := &x.peers[rank]
	for slot := range transport.Slots {
		if !p.mapped {
			p.target[slot], p.source[slot] = x.fabric.Addr(p.outbox), x.fabric.Addr(p.here.Returns[slot])
			continue
		}
		var err error
		if p.target[slot], err = x.fabric.Map(rank, p.there.Arrivals[slot]); err != nil {
			return err
		}
		if p.source[slot], err = x.fabric.Map(rank, p.there.Outputs); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the rank's own buffers. Its windows are the fabric's to free.
func (x *Exchange) Close() error {
	var errs []error
	for _, region := range []*device.Region{x.input, x.combined, x.weights, x.countsOut, x.countsIn} {
		if region != nil {
			errs = append(errs, region.Free())
		}
	}
	return errors.Join(errs...)
}

func int32s(region *device.Region) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(region.Bytes()))), region.Size()/4)
}
