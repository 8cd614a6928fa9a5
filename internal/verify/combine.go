package verify

import (
	"fmt"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/verify/reference"
)

// CheckCombined compares the latest combine's result with the reference. Its inputs
// came from the stand-in experts if they ran, and otherwise from FillKnownOutputs.
// Peers must leave their outputs alone until it returns. If the experts did not run,
// all ranks call it together, and those that took no steps call SitOut instead.
func (c *Checker) CheckCombined(routing int, expertsRan bool) error {
	defer c.endCheck()
	own := c.pool.Routings[routing]
	outputOf := func(pick int) {
		c.quantise(c.pool.Rank, pick/c.work.TopK)
		c.runExpert(c.sent, int(own.Picks[pick]))
	}
	if !expertsRan {
		places, err := c.placesOfPicks(routing)
		if err != nil {
			return err
		}
		outputOf = func(pick int) { c.knownOutput(int(c.pool.Owner[own.Picks[pick]]), places[pick]) }
	}
	sum := make(reference.Sum, c.work.Hidden)
	got := make([]uint16, c.work.Hidden)
	allowed := newBound(c.work.Hidden, c.roundings, c.work.TopK)
	for token := range c.pool.Tokens() {
		picks := c.pickTerms(own, token, outputOf)
		terms := c.termsOf(picks, expertsRan)
		for _, t := range terms {
			t.compute()
			sum.Add(c.output, t.weight)
		}
		sum.Finish(c.want)
		if err := c.working(c.buffers.Combined(token, got)); err != nil {
			return err
		}
		c.Checked += int64(c.work.Hidden)
		if slices.Equal(got, c.want) {
			continue
		}
		right := func(channel int) bool { return got[channel] == c.want[channel] }
		switch {
		case c.exactSums:
			// A sum that starts from its first term, and not from zero, may give the other zero.
			right = func(channel int) bool { return reference.FromBF16(got[channel]) == reference.FromBF16(c.want[channel]) }
		case c.roundings > 0:
			allowed.reset()
			for _, t := range c.unroundedTerms(picks, expertsRan) {
				t.compute()
				allowed.add(c.output, t.weight)
			}
			right = func(channel int) bool { return allowed.allows(channel, got[channel]) }
		}
		channel, wrong := differences(c.work.Hidden, right)
		if wrong == 0 {
			continue
		}
		culprit, err := c.blame(terms, own.Picks[token*c.work.TopK:][:c.work.TopK], channel)
		if err != nil {
			return err
		}
		c.NoteWrong(wrong, "combine: token %d, %s, channel %d: got %g, want %g",
			token, culprit, channel, reference.FromBF16(got[channel]), reference.FromBF16(c.want[channel]))
	}
	return nil
}

// blame names the term that was wrong where the engine read it. If none was, or the
// engine cannot show its terms, it names the sum over all of the token's experts.
func (c *Checker) blame(terms []term, experts []int32, channel int) (string, error) {
	wholeSum := fmt.Sprintf("in the sum over experts %v", experts)
	reader, ok := c.buffers.(engine.TermReader)
	if !ok {
		return wholeSum, nil
	}
	for _, t := range terms {
		got, found, err := reader.ReadTerm(t.pick, channel)
		if err != nil {
			return "", err
		}
		t.compute()
		switch {
		case !found || got == c.output[channel]:
		case c.pool.Protocol == engine.HT:
			return fmt.Sprintf("the partial sum over experts %v on rank %d", t.experts, t.rank), nil
		default:
			return fmt.Sprintf("expert %d on rank %d", t.experts[0], t.rank), nil
		}
	}
	return wholeSum, nil
}
