package workload

import (
	"fmt"
	"slices"

	"epbench/internal/workload/expertmap"
	"epbench/internal/workload/trace"
)

// Limits on the pool that a trace fills.
const (
	mostRoutings = 4096
	// mostRankPicks limits one rank's picks in the pool. Only the first batch of tokens may exceed it.
	mostRankPicks = 1 << 20
	// mostPicks limits the picks of all ranks, which task 0 holds and sends at once.
	mostPicks = 1 << 26
)

// A Cut is a trace fitted to a case.
type Cut struct {
	Replay   Replay
	Excerpts []Excerpt // by rank; nil where the trace has only counts
	Warnings []string
}

// Cut takes from a trace what a number of steps use. They go through the routed
// layers for one batch of tokens, and then for the next. nodeOf is by rank.
func (w Workload) Cut(t *trace.Trace, steps int, nodeOf []int, progress func()) (Cut, error) {
	var c Cut
	if steps < len(t.Routed) {
		c.warn("the steps reach only %d of the trace's %d routed layers; raise --iters", steps, len(t.Routed))
	}
	routingLimit := min(mostRoutings, mostRankPicks/max(1, slices.Max(w.Tokens)*w.TopK))
	if t.Counts != nil {
		routingLimit = min(routingLimit, mostPicks/w.Ranks()/w.Experts)
		w.Replay.Routings = min(steps, len(t.Counts), max(routingLimit, len(t.Routed)))
		w.Replay.Counts = t.Counts[:w.Replay.Routings]
		w.Replay.Layers = t.CountLayers[:w.Replay.Routings]
		c.Replay = w.Replay
		c.Replay.Flows = w.Flows(nodeOf)
		return c, nil
	}
	var batch int64
	for _, tokens := range w.Tokens {
		c.Replay.Starts = append(c.Replay.Starts, int32(batch)*int32(w.TopK))
		batch += int64(tokens)
	}
	fitting := int(mostPicks / max(1, batch*int64(w.TopK)))
	if fitting == 0 {
		return c, fmt.Errorf("a step of %d picks is more than the limit of %d for a trace; lower --tokens", batch*int64(w.TopK), mostPicks)
	}
	layers := t.Routed
	if fitting < min(len(layers), steps) {
		layers = c.thin(layers, fitting)
	}
	if t.Tokens < batch {
		c.warn("the trace has %d tokens and a step takes %d, so they repeat within a step", t.Tokens, batch)
	}
	batches := min(int((t.Tokens+batch-1)/max(1, batch)), min(routingLimit, fitting)/len(layers))
	c.Replay.Routings = min(steps, max(1, batches)*len(layers))
	for index := range c.Replay.Routings {
		c.Replay.Layers = append(c.Replay.Layers, slices.Index(t.Routed, layers[index%len(layers)]))
	}

	if err := c.distribute(w, t, layers, batch, progress); err != nil {
		return c, err
	}
	c.Replay.Flows = c.flows(w, nodeOf)
	return c, nil
}

// thin keeps some layers, evenly spaced.
func (c *Cut) thin(layers []int, count int) (kept []int) {
	c.warn("steps this large replay only %d of the trace's %d routed layers, evenly spaced", count, len(layers))
	for i := range count {
		kept = append(kept, layers[i*len(layers)/count])
	}
	return kept
}

func (c *Cut) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

// distribute adds each pick to the excerpts of the rank that makes it and of the rank that receives it.
func (c *Cut) distribute(w Workload, t *trace.Trace, layers []int, batch int64, progress func()) error {
	c.Excerpts = make([]Excerpt, w.Ranks())
	var sources []int // by token of a batch
	for rank, tokens := range w.Tokens {
		c.Excerpts[rank] = make(Excerpt, c.Replay.Routings)
		sources = append(sources, slices.Repeat([]int{rank}, tokens)...)
	}
	var rotations []*expertmap.Rotation // by layer replayed
	if w.Map.Layers != nil {
		for _, layer := range c.Replay.Layers[:min(len(layers), c.Replay.Routings)] {
			rotations = append(rotations, expertmap.NewRotation(w.Map.layer(layer), w.Map.Experts, 0))
		}
	}
	var taken, repeats int
	batches := (c.Replay.Routings + len(layers) - 1) / len(layers)
	err := t.Rows(int64(batches)*batch, func(ids []int32) {
		token, firstRouting := taken%len(sources), taken/len(sources)*len(layers)
		taken++
		progress()
		for i, layer := range layers[:min(len(layers), c.Replay.Routings-firstRouting)] {
			picks := ids[layer*w.TopK:][:w.TopK]
			if w.TopK > 1 && trace.Unused(picks) {
				continue
			}
			for k, expert := range picks {
				if expert == trace.NoPick {
					continue
				}
				if slices.Contains(picks[:k], expert) {
					repeats++
					continue
				}
				if rotations != nil {
					expert = rotations[i].Slot(expert)
				}
				number := int32(token*w.TopK + k)
				c.Excerpts[sources[token]][firstRouting+i].add(number, expert)
				if owner := w.Owner(int(expert)); owner != sources[token] {
					c.Excerpts[owner][firstRouting+i].add(number, expert)
				}
			}
		}
	})
	if repeats > 0 {
		c.warn("%d of the trace's picks repeat an expert that their token already has, and are dropped", repeats)
	}
	return err
}

// flows returns each rank's Flow. It counts as slabs are sized: by the most that any routing sends from one rank to
// another.
func (c *Cut) flows(w Workload, nodeOf []int) []Flow {
	flows := make([]Flow, w.Ranks())
	picks, most := make([]int, w.Ranks()), make([]int, w.Ranks())
	for source, excerpt := range c.Excerpts {
		clear(most)
		for _, held := range excerpt {
			clear(picks)
			from, _ := slices.BinarySearch(held.Numbers, c.Replay.Starts[source])
			to, _ := slices.BinarySearch(held.Numbers, c.Replay.Starts[source]+int32(w.Tokens[source]*w.TopK))
			for _, expert := range held.Experts[from:to] {
				owner := w.Owner(int(expert))
				picks[owner]++
				most[owner] = max(most[owner], picks[owner])
			}
		}
		for rank := range most {
			rows := float64(most[rank]) * (1 - w.Drop)
			flows[rank].In += rows
			if rank != source {
				flows[source].OffRank += rows
			}
			if nodeOf[rank] != nodeOf[source] {
				flows[source].OffNode += rows
			}
		}
	}
	return flows
}
