package verify

import (
	"cmp"
	"hash/maphash"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/verify/reference"
	"epbench/internal/workload"
)

// A delivery is a pick that should have reached one of this rank's experts.
type delivery struct {
	source, token, slot, expert int
	weight                      float32
	// arrival is the row that answers the pick, or nil if none does.
	arrival *engine.Arrival
}

// match pairs the rows of the latest dispatch with the picks that were due, which
// it lists by source and then by pick. It also returns the rows that answer no pick.
func (c *Checker) match(routing int) (due []delivery, unexpected []*engine.Arrival, err error) {
	arrivals, err := c.buffers.Received()
	if err != nil {
		return nil, nil, err
	}
	if due, err = c.duePicks(routing, len(arrivals)); err != nil {
		return nil, nil, err
	}
	var unnamed []*engine.Arrival
	for i := range arrivals {
		a := &arrivals[i]
		if a.Token == engine.Unknown {
			unnamed = append(unnamed, a)
		} else if !matchByName(due, a) {
			unexpected = append(unexpected, a)
		}
		// Millions of rows can take longer than the timeout.
		if err := c.group.Working(); err != nil {
			return nil, nil, err
		}
	}
	if unnamed == nil {
		return due, unexpected, nil
	}
	if unnamed, err = c.matchByContent(due, unnamed); err != nil {
		return nil, nil, err
	}
	unnamed, err = c.matchDamaged(due, unnamed)
	return due, append(unexpected, unnamed...), err
}

func (c *Checker) duePicks(routing, expected int) ([]delivery, error) {
	due := make([]delivery, 0, expected)
	first, experts := c.work.ExpertsOf(c.pool.Rank)
	for source := range c.work.Ranks() {
		if inDispatch, _ := c.tookPart(source); !inDispatch {
			continue
		}
		theirs := c.work.Route(source, routing)
		for pick, id := range theirs.Picks {
			if expert := int(id); expert != workload.Dropped && expert >= first && expert < first+experts {
				due = append(due, delivery{
					source: source, token: pick / c.work.TopK, slot: pick % c.work.TopK,
					expert: expert, weight: c.weight(theirs.Weights[pick]),
				})
			}
		}
		if err := c.group.Working(); err != nil {
			return nil, err
		}
	}
	return due, nil
}

// matchByName pairs a row whose token the engine names. Its content is still to be
// checked. It returns false if the row is repeated, or if nobody picked it.
func matchByName(due []delivery, a *engine.Arrival) bool {
	order := func(d delivery, a *engine.Arrival) int {
		return cmp.Or(cmp.Compare(d.source, a.Source), cmp.Compare(d.token, a.Token))
	}
	first, _ := slices.BinarySearchFunc(due, a, order)
	for i := first; i < len(due) && order(due[i], a) == 0; i++ {
		if d := &due[i]; d.awaits(a) && (a.Slot == engine.Unknown || a.Slot == d.slot) {
			d.arrival = a
			return true
		}
	}
	return false
}

// awaits says whether a row could answer the pick, whatever its content.
func (d *delivery) awaits(a *engine.Arrival) bool {
	return d.arrival == nil && a.Expert == d.expert && (a.Source == engine.Unknown || a.Source == d.source)
}

// matchByContent pairs rows with the picks whose tokens have the same hash, and
// returns the others. Tokens of very few channels may be equal; those pair in order.
func (c *Checker) matchByContent(due []delivery, arrivals []*engine.Arrival) (left []*engine.Arrival, err error) {
	seed := maphash.MakeSeed()
	hash := func(row reference.Packed) [2]uint64 {
		return [2]uint64{maphash.Bytes(seed, row.Channels), maphash.Bytes(seed, row.ScaleBytes())}
	}
	byHash := map[[2]uint64][]*delivery{}
	for i, d := range due {
		c.quantise(d.source, d.token)
		key := hash(c.sent)
		byHash[key] = append(byHash[key], &due[i])
		if err := c.group.Working(); err != nil {
			return nil, err
		}
	}
	for _, a := range arrivals {
		if err := c.readRow(a); err != nil {
			return nil, err
		}
		candidates := byHash[hash(c.received)]
		if i := slices.IndexFunc(candidates, func(d *delivery) bool { return d.awaits(a) }); i >= 0 {
			candidates[i].arrival = a
		} else {
			left = append(left, a)
		}
	}
	return left, nil
}

// matchDamaged pairs a missing pick with a row that has most of its channels, so that
// the error can name the channel. The search is quadratic, so it covers only a few picks.
func (c *Checker) matchDamaged(due []delivery, arrivals []*engine.Arrival) (left []*engine.Arrival, err error) {
	const mostSearches = 16
	searches := 0
	for i := range due {
		d := &due[i]
		if d.arrival != nil || searches == mostSearches {
			continue
		}
		searches++
		c.quantise(d.source, d.token)
		for j, a := range arrivals {
			if !d.awaits(a) {
				continue
			}
			if err := c.readRow(a); err != nil {
				return nil, err
			}
			if _, wrong := c.rowDifferences(); 2*wrong < c.work.Hidden {
				d.arrival = a
				arrivals = slices.Delete(arrivals, j, j+1)
				break
			}
		}
	}
	return arrivals, nil
}

// readRow sets c.received.
func (c *Checker) readRow(a *engine.Arrival) error {
	return c.working(c.buffers.ReadRow(*a, c.received.Channels, c.received.ScaleBytes()))
}

// rowDifferences compares c.received with c.sent.
func (c *Checker) rowDifferences() (first, count int) {
	if c.received.Equal(c.sent) {
		return 0, 0
	}
	return differences(c.work.Hidden, func(channel int) bool { return c.received.Same(c.sent, channel) })
}
