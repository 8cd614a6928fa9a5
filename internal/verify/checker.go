// Package verify checks an engine's steps against a plain reference.
//
// It sees only what any engine can show: the rows that each expert received, a place
// for each row's output, and the combined result. Payloads follow from a seed, so a
// rank can work out what every other rank sent, and knows a row by its content.
package verify

import (
	"fmt"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/verify/reference"
	"epbench/internal/workload"
)

// A Checker supplies an engine's inputs, runs stand-in experts, and compares the engine's results with the
// reference. None of that is timed.
type Checker struct {
	Tally
	buffers    engine.Buffers
	group      transport.Group
	pool       *engine.Pool
	work       workload.Workload
	generation int // of the payload

	weighting engine.Weighting
	roundings int
	// exactSums is set during the step that WithExactSums runs.
	exactSums bool

	// The remaining fields are scratch space. The field sent holds the token that sentID names.
	token, output, want []uint16
	sent, received      reference.Packed
	sentID              tokenID
	partial             reference.Sum
}

// A tokenID names one payload of one token.
type tokenID struct{ generation, rank, token int }

// New returns a checker for buffers that have no payload yet.
func New(buffers engine.Buffers, group transport.Group, pool *engine.Pool) (c *Checker, err error) {
	hidden := pool.Work.Hidden
	c = &Checker{
		buffers: buffers, group: group, pool: pool, work: pool.Work,
		token:   make([]uint16, hidden),
		output:  make([]uint16, hidden),
		want:    make([]uint16, hidden),
		sentID:  tokenID{generation: -1},
		partial: make(reference.Sum, hidden),
	}
	if arithmetic, ok := buffers.(engine.Arithmetic); ok {
		c.weighting = arithmetic.Weighting()
		c.roundings = arithmetic.Roundings()
	}
	if c.sent, err = reference.NewPacked(pool.DType, hidden); err != nil {
		return nil, err
	}
	c.received, err = reference.NewPacked(pool.DType, hidden)
	return c, err
}

// RestartPayloads begins the series of payloads that belongs to a phase. That brings
// ranks that have just joined into step with those that have been running.
func (c *Checker) RestartPayloads(phase int) { c.generation = phase << 32 }

// FreshPayload gives the rank's tokens new values. All ranks call it equally often.
func (c *Checker) FreshPayload() error {
	c.generation++
	for token := range c.pool.Tokens() {
		if err := c.working(c.setToken(token)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) setToken(token int) error {
	if !c.pool.DType.Format().Prequantised {
		c.work.Token(c.token, c.generation, c.pool.Rank, token)
		return c.buffers.SetToken(token, c.token)
	}
	input, ok := c.buffers.(engine.PrequantisedInput)
	if !ok {
		return fmt.Errorf("the engine cannot take tokens in %v", c.pool.DType)
	}
	c.quantise(c.pool.Rank, token)
	return input.SetQuantised(token, c.sent.Channels, c.sent.ScaleBytes())
}

// FillKnownOutputs stands in for the experts in steps where they do not run. Each
// place gets values that any rank can work out. No peer may be combining.
func (c *Checker) FillKnownOutputs() error {
	places := c.buffers.Places()
	repeater, repeats := c.buffers.(engine.OutputRepeater)
	if repeats {
		places = min(places, outputPeriod)
	}
	for place := range places {
		c.knownOutput(c.pool.Rank, place)
		if err := c.working(c.buffers.SetOutput(place, c.output)); err != nil {
			return err
		}
	}
	if repeats {
		return repeater.RepeatOutputs(outputPeriod)
	}
	return nil
}

// outputPeriod is how many distinct known outputs an OutputRepeater holds. It is a prime, so
// that an error of whole experts or ranks in a layout is unlikely to land on the same one.
const outputPeriod = 1021

// knownOutput sets c.output to what FillKnownOutputs put in a place on a rank.
func (c *Checker) knownOutput(rank int, place int64) {
	if _, repeats := c.buffers.(engine.OutputRepeater); repeats {
		place %= outputPeriod
	}
	c.work.KnownOutput(c.output, rank, place)
}

// CorruptReceived flips a bit of a row that the latest dispatch brought, and
// reports whether there was one.
func (c *Checker) CorruptReceived() (bool, error) {
	arrivals, err := c.buffers.Received()
	if err != nil || len(arrivals) == 0 {
		return false, err
	}
	source := arrivals[len(arrivals)-1].Source
	arrivals = slices.DeleteFunc(arrivals, func(a engine.Arrival) bool { return a.Source != source })
	return true, c.buffers.CorruptRow(arrivals[len(arrivals)/2])
}

// CorruptCombined flips a bit of the latest combine's result, and reports
// whether there was any.
func (c *Checker) CorruptCombined() (bool, error) {
	if c.pool.Tokens() == 0 {
		return false, nil
	}
	return true, c.buffers.CorruptCombined(c.pool.Tokens() / 2)
}

// working returns err if it is set. Otherwise it reports progress, because a check can take longer than the timeout.
func (c *Checker) working(err error) error {
	if err != nil {
		return err
	}
	return c.group.Working()
}

// quantise sets c.sent to a rank's token as it was dispatched.
func (c *Checker) quantise(rank, token int) {
	if id := (tokenID{c.generation, rank, token}); id != c.sentID {
		c.sentID = id
		c.work.Token(c.token, c.generation, rank, token)
		c.sent.Quantise(c.token)
	}
}

// tookPart says whether a rank had a part in the latest dispatch, and in the latest combine.
func (c *Checker) tookPart(rank int) (inDispatch, inCombine bool) {
	if participation, ok := c.buffers.(engine.Participation); ok {
		return participation.TookPart(rank)
	}
	return true, true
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
