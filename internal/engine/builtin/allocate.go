package builtin

import (
	"errors"
	"slices"
	"unsafe"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// The windows, in the order of their allocation. With a pinned Plan, the outbox also holds
// the outputs for unmapped peers, and the window of returns their arrivals.
const (
	arrivalsWindow = transport.SignalWindow + 1 + iota
	outputsWindow
	outboxWindow
	returnsWindow
	partialsWindow // only under HT
	windowCount
)

// placement says where a window belongs.
func (x *Exchange) placement(window transport.Window) device.Placement {
	shared := x.fabric.SharedPlacement()
	switch {
	case x.pinned && (window == outboxWindow || window == returnsWindow):
		return device.Staging
	case x.pinned && window == partialsWindow && shared != device.Shared:
		return device.Staging
	case window == arrivalsWindow, window == partialsWindow, window == outputsWindow && !x.isHT():
		return shared
	}
	return device.Private
}

func (x *Exchange) allocate() error {
	s := x.layOut()
	last := returnsWindow
	if x.isHT() {
		last = partialsWindow
	}
	for window := arrivalsWindow; window <= last; window++ {
		var err error
		if _, x.windows[window], err = x.fabric.Alloc(s.windows[window], x.placement(window)); err != nil {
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
		x.destinations = make([]destination, len(x.rows))
		x.terms = make([]device.Ptr, s.partials*int64(x.work.TopK))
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
