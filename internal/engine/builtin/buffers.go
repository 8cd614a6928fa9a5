package builtin

import (
	"bytes"
	"slices"

	"epbench/internal/device"
	"epbench/internal/engine"
)

// SetToken implements engine.Buffers.
func (x *Exchange) SetToken(token int, row []uint16) error {
	return x.device.Write(x.wideRow(x.input, int64(token)), device.AsBytes(row))
}

// SetQuantised implements engine.PrequantisedInput.
func (x *Exchange) SetQuantised(token int, channels, scales []byte) error {
	row := make([]byte, x.layout.LabelAt)
	copy(row, channels)
	copy(row[x.layout.ScalesAt:], scales)
	return x.device.Write(x.input.Addr().Add(int64(token)*x.scatter.Layout.WideStride), row)
}

// poison is a byte pattern that is a NaN as e4m3, E8M0, BF16 and float32, and is no valid count or label.
var poison = bytes.Repeat([]byte{0xff}, 1<<20)

// Poison implements engine.Buffers.
func (x *Exchange) Poison() error {
	for _, region := range append([]*device.Region{x.combined}, x.windows[arrivalsWindow:]...) {
		for at := int64(0); region != nil && at < region.Size(); at += int64(len(poison)) {
			size := min(int64(len(poison)), region.Size()-at)
			if err := x.device.Write(region.Addr().Add(at), poison[:size]); err != nil {
				return err
			}
			// Large buffers can take longer than the timeout.
			if err := x.group.Working(); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReadRow implements engine.Buffers.
func (x *Exchange) ReadRow(a engine.Arrival, channels, scales []byte) error {
	if x.rowCopy == nil {
		x.rowCopy = make([]byte, x.layout.LabelAt)
	}
	err := x.device.Read(x.rowCopy, x.arrival(a.Source, a.Row))
	copy(channels, x.rowCopy)
	copy(scales, x.rowCopy[x.layout.ScalesAt:])
	return err
}

// Places implements engine.Buffers. They are the rows of the window of outputs, and then
// those that lead a pinned outbox.
func (x *Exchange) Places() int64 { return x.places + x.pinnedPlaces }

// SetOutput implements engine.Buffers.
func (x *Exchange) SetOutput(place int64, row []uint16) error {
	if place >= x.places {
		return x.device.Write(x.wideRow(x.windows[outboxWindow], place-x.places), device.AsBytes(row))
	}
	return x.device.Write(x.wideRow(x.windows[outputsWindow], place), device.AsBytes(row))
}

// Combined implements engine.Buffers.
func (x *Exchange) Combined(token int, into []uint16) error {
	return x.device.Read(device.AsBytes(into), x.wideRow(x.combined, int64(token)))
}

// CorruptRow implements engine.Buffers.
func (x *Exchange) CorruptRow(a engine.Arrival) error {
	dataBytes := x.layout.DType.Format().DataBytes(x.work.Hidden)
	return x.flipBit(x.arrival(a.Source, a.Row).Add(min(x.layout.Hidden, dataBytes) / 2))
}

// CorruptCombined implements engine.Buffers.
func (x *Exchange) CorruptCombined(token int) error {
	return x.flipBit(x.wideRow(x.combined, int64(token)).Add(x.layout.Hidden))
}

func (x *Exchange) flipBit(at device.Ptr) error {
	value := make([]byte, 1)
	if err := x.device.Read(value, at); err != nil {
		return err
	}
	value[0] ^= 1
	return x.device.Write(at, value)
}

// TookPart implements engine.Participation.
func (x *Exchange) TookPart(rank int) (inDispatch, inCombine bool) {
	return x.peers[rank].inDispatch, x.peers[rank].inCombine
}

// FirstOutput implements engine.OutputLocator.
func (x *Exchange) FirstOutput(rank int) int64 {
	return x.peers[rank].there.FirstPlace + shift(x.combineRound.Step)
}

// ReadTerm implements engine.TermReader. It reads the term where the reduce kernel did.
func (x *Exchange) ReadTerm(pick, channel int) (value uint16, found bool, err error) {
	entry := pick
	if x.isHT() {
		first := pick - pick%x.work.TopK
		owner := int(x.pool.Owner[x.pool.Routings[x.routing].Picks[pick]])
		i := slices.IndexFunc(x.destinations[first:][:x.work.TopK], func(d destination) bool { return d.rank() == owner })
		if i < 0 {
			return 0, false, nil
		}
		entry = first + i
	}
	if x.rows[entry] == 0 {
		return 0, false, nil
	}
	values := make([]uint16, 1)
	err = x.device.Read(device.AsBytes(values), x.rows[entry].Add(2*int64(channel)))
	return values[0], true, err
}

func (x *Exchange) wideRow(region *device.Region, row int64) device.Ptr {
	return region.Addr().Add(row * x.layout.WideStride)
}
