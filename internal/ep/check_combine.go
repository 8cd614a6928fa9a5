package ep

import (
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/ep/reference"
	"epbench/internal/workload"
)

// CheckCombined compares the latest combine's result with the reference. Its
// inputs came from the stand-in experts if they ran, and otherwise from
// FillKnownOutputs. Peers must leave their outputs alone until it returns.
func (c *Checker) CheckCombined(expertsRan bool) error {
	defer c.endCheck()
	work := c.x.work
	routing := work.Route(c.x.rank, c.x.routing)
	expect := c.knownOutputs(routing.Picks)
	if expertsRan {
		expect = c.expertOutputs(routing.Picks)
	}
	sum, got := make(reference.Sum, work.Hidden), make([]uint16, work.Hidden)
	for token := range c.x.tokens() {
		terms := c.termsOf(routing, token, expect)
		for _, t := range terms {
			t.expect()
			sum.Add(c.output, t.weight)
		}
		sum.Finish(c.want)
		if err := c.read(device.AsBytes(got), c.combinedRow(token)); err != nil {
			return err
		}
		c.Checked += int64(work.Hidden)
		if slices.Equal(got, c.want) {
			continue
		}
		channel, wrong := differences(work.Hidden, func(channel int) bool { return got[channel] == c.want[channel] })
		culprit, err := c.blame(terms, routing.Picks[token*work.TopK:][:work.TopK], channel)
		if err != nil {
			return err
		}
		c.wrong(wrong, "combine: token %d, %s, channel %d: got %g, want %g",
			token, culprit, channel, reference.FromBF16(got[channel]), reference.FromBF16(c.want[channel]))
	}
	return nil
}

// expertOutputs returns a function that sets c.output to what a pick's expert makes.
func (c *Checker) expertOutputs(picks []int32) func(pick int) {
	work, quantised := c.x.work, -1
	return func(pick int) {
		if token := pick / work.TopK; token != quantised {
			work.Token(c.token, c.generation, c.x.rank, token)
			c.packed.Quantise(c.x.layout.DType, c.token)
			quantised = token
		}
		c.packed.Expert(c.output, int(picks[pick]))
	}
}

// knownOutputs returns a function that sets c.output to the known row that a
// pick must have read. It finds the row by sorting, not by asking the exchange.
func (c *Checker) knownOutputs(picks []int32) func(pick int) {
	x := c.x
	// Plain keys: a stable sort of millions of picks is long enough to pass for a hang.
	var sorted []int64
	for pick, expert := range picks {
		if expert != workload.Dropped {
			sorted = append(sorted, int64(expert)<<32|int64(pick))
		}
	}
	slices.Sort(sorted)
	rowOf, taken := make([]int32, len(picks)), make([]int32, len(x.peers))
	for _, key := range sorted {
		pick := uint32(key)
		owner := x.work.Owner(int(picks[pick]))
		rowOf[pick] = taken[owner]
		taken[owner]++
	}
	return func(pick int) {
		owner := x.work.Owner(int(picks[pick]))
		firstRow := x.peers[owner].there.Outputs.Offset/x.layout.WideStride + shift(x.combineRound.Step)
		x.work.KnownOutput(c.output, owner, firstRow+int64(rowOf[pick]))
	}
}

// blame names the term that was wrong where the reduce read it. If none was,
// the sum itself is at fault, and it names all the token's experts.
func (c *Checker) blame(terms []term, experts []int32, channel int) (string, error) {
	got := make([]uint16, 1)
	for _, t := range terms {
		if t.at == 0 {
			continue
		}
		if err := c.read(device.AsBytes(got), t.at.Add(2*int64(channel))); err != nil {
			return "", err
		}
		if t.expect(); got[0] == c.output[channel] {
			continue
		}
		if c.x.Protocol == HT {
			return fmt.Sprintf("the partial sum over experts %v on rank %d", t.experts, t.rank), nil
		}
		return fmt.Sprintf("expert %d on rank %d", t.experts[0], t.rank), nil
	}
	return fmt.Sprintf("in the sum over experts %v", experts), nil
}

func (c *Checker) combinedRow(token int) device.Ptr {
	return c.x.combined.Addr().Add(int64(token) * c.x.layout.WideStride)
}
