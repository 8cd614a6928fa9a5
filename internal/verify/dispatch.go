package verify

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"epbench/internal/engine"
)

// CheckReceived compares the rows of the latest dispatch, as a set for each expert,
// with what the reference says that each source sent in that routing. With runExperts
// it also writes each row's output for the next combine.
func (c *Checker) CheckReceived(routing int, runExperts bool) error {
	defer c.endCheck()
	due, unexpected, err := c.match(routing)
	if err != nil {
		return err
	}
	missing := map[int]int{} // by source
	for i, d := range due {
		c.Checked += int64(c.work.Hidden)
		if d.arrival == nil {
			c.NoteWrong(c.work.Hidden, "dispatch: %v, channel 0 and all after it: the row did not arrive", d)
			missing[d.source]++
			missing[engine.Unknown]++
			continue
		}
		if err := c.checkRow(d); err != nil {
			return err
		}
		if runExperts {
			if err := c.setOutput(d, due[i+1:]); err != nil {
				return err
			}
		}
	}
	c.noteUnexpected(unexpected, missing)
	return nil
}

// setOutput runs the expert on the row in c.received, as it arrived, right or wrong. It also does
// the weighting that the engine leaves to its caller. Later are the picks that follow this one.
func (c *Checker) setOutput(d delivery, later []delivery) error {
	c.runExpert(c.received, d.expert)
	if c.weighting != engine.WeightedByEngine {
		c.partial.Add(c.output, d.weight)
		if c.weighting == engine.WeightedByRank && d.tokenArrivesAgain(later) {
			return nil
		}
		c.partial.Finish(c.output)
	}
	return c.working(c.buffers.SetOutput(d.arrival.Place, c.output))
}

func (d delivery) tokenArrivesAgain(later []delivery) bool {
	for _, next := range later {
		if next.source != d.source || next.token != d.token {
			break
		}
		if next.arrival != nil {
			return true
		}
	}
	return false
}

func (d delivery) String() string {
	return fmt.Sprintf("token %d of rank %d, expert %d", d.token, d.source, d.expert)
}

// checkRow leaves the row in c.received.
func (c *Checker) checkRow(d delivery) error {
	c.quantise(d.source, d.token)
	if err := c.readRow(d.arrival); err != nil {
		return err
	}
	if channel, wrong := c.rowDifferences(); wrong > 0 {
		c.NoteWrong(wrong, "dispatch: %v, channel %d: got %g, want %g", d, channel, c.received.Value(channel), c.sent.Value(channel))
	}
	if got := d.arrival.Weight; d.arrival.HasWeight && math.Float32bits(got) != math.Float32bits(d.weight) {
		c.NoteWrong(1, "dispatch: %v, its weight: got %g, want %g", d, got, d.weight)
	}
	return nil
}

// noteUnexpected counts the rows that no rank sent. One that took the place of a missing row is the same
// fault, which has been counted already.
func (c *Checker) noteUnexpected(unexpected []*engine.Arrival, missing map[int]int) {
	bySource := map[int]int{}
	for _, a := range unexpected {
		bySource[a.Source]++
	}
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		rows := bySource[source] - missing[source]
		if rows <= 0 {
			continue
		}
		c.Checked += int64(rows * c.work.Hidden)
		if source == engine.Unknown {
			c.NoteWrong(rows*c.work.Hidden, "dispatch: %d rows arrived that no token sent", rows)
		} else {
			c.NoteWrong(rows*c.work.Hidden, "dispatch: %d rows arrived from rank %d that none of its tokens sent", rows, source)
		}
	}
}
