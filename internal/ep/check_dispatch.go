package ep

import (
	"bytes"
	"math"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// CheckReceived compares the rows of the latest dispatch, as a set for each
// expert, with what the reference says that each source sent. With runExperts
// it also writes each row's output for the next combine.
func (c *Checker) CheckReceived(runExperts bool) error {
	defer c.endCheck()
	for source := range c.x.peers {
		if !c.x.peers[source].inDispatch {
			continue
		}
		if err := c.checkSource(source, runExperts); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) checkSource(source int, runExperts bool) error {
	work := c.x.work
	routing, match := work.Route(source, c.x.routing), c.matchLabels
	if c.x.Protocol == HT {
		match = c.matchTable
	}
	found, strays, err := match(source, routing)
	if err != nil {
		return err
	}
	first, experts := work.ExpertsOf(c.x.rank)
	quantised := -1
	for pick, id := range routing.Picks {
		token, expert := pick/work.TopK, int(id)
		if expert < first || expert >= first+experts {
			continue
		}
		c.Checked += int64(work.Hidden)
		at, arrived := found[pick]
		if !arrived {
			c.wrong(work.Hidden, "dispatch: token %d of rank %d, expert %d, channel 0 and all after it: the row did not arrive", token, source, expert)
			strays--
			continue
		}
		if token != quantised {
			work.Token(c.token, c.generation, source, token)
			c.packed.Quantise(c.x.layout.DType, c.token)
			quantised = token
		}
		if err := c.readArrival(source, at.row); err != nil {
			return err
		}
		c.compareArrival(source, token, expert)
		if want := routing.Weights[pick]; c.x.Protocol == HT && math.Float32bits(at.weight) != math.Float32bits(want) {
			c.wrong(1, "dispatch: token %d of rank %d, expert %d, its weight: got %g, want %g", token, source, expert, at.weight, want)
		}
		if runExperts {
			if err := c.runExpert(source, at.place, expert); err != nil {
				return err
			}
		}
	}
	if strays > 0 {
		c.Checked += int64(strays * work.Hidden)
		c.wrong(strays*work.Hidden, "dispatch: %d rows came from rank %d that none of its tokens sent", strays, source)
	}
	return c.x.group.Working()
}

// arrival is the address of a row that a source sent in the latest dispatch.
func (c *Checker) arrival(source int, row int64) device.Ptr {
	x := c.x
	slab := x.peers[source].here.Arrivals[x.dispatchRound.Step%transport.Slots]
	return x.fabric.Addr(slab).Add(x.peers[source].headIn + row*x.layout.PackedStride)
}

func (c *Checker) readArrival(source int, row int64) error {
	err := c.read(c.rawRow, c.arrival(source, row))
	copy(c.received.Channels, c.rawRow)
	copy(device.AsBytes(c.received.Scales), c.rawRow[c.x.layout.ScalesAt:])
	return err
}

func (c *Checker) compareArrival(source, token, expert int) {
	got, want := c.received, c.packed
	if bytes.Equal(got.Channels, want.Channels) && bytes.Equal(device.AsBytes(got.Scales), device.AsBytes(want.Scales)) {
		return
	}
	first, wrong := differences(c.x.work.Hidden, func(channel int) bool { return got.Same(want, channel) })
	c.wrong(wrong, "dispatch: token %d of rank %d, expert %d, channel %d: got %g, want %g",
		token, source, expert, first, got.Value(first), want.Value(first))
}

// runExpert works on the row as it arrived, right or wrong.
func (c *Checker) runExpert(source int, place int64, expert int) error {
	x := c.x
	c.received.Expert(c.output, expert)
	at := (shift(x.combineRound.Step+1) + place) * x.layout.WideStride
	return c.write(x.fabric.Addr(x.peers[source].here.Outputs).Add(at), device.AsBytes(c.output))
}

// differences returns the first channel that is not the same, and how many are not.
func differences(channels int, same func(channel int) bool) (first, count int) {
	for channel := channels - 1; channel >= 0; channel-- {
		if !same(channel) {
			first = channel
			count++
		}
	}
	return first, count
}
