package workload

import (
	"math/rand/v2"
	"slices"
)

// A Replay is what a case takes from a trace.
type Replay struct {
	Routings int    // in the pool
	Flows    []Flow // by rank
	Layers   []int  // by routing: which of the trace's routed layers it is from

	// Counts are by routing and expert, where the trace has no picks.
	Counts [][]float64

	// A step's picks are numbered through all ranks. Starts has each rank's first.
	Starts []int32
	// Excerpt is set only in a rank's own copy.
	Excerpt Excerpt
}

// An Excerpt is, by routing, the picks that one rank makes or receives: all
// that it needs to send its tokens and to check what it is sent.
type Excerpt []numberedPicks

type numberedPicks struct{ Numbers, Experts []int32 }

func (p *numberedPicks) add(number, expert int32) {
	p.Numbers, p.Experts = append(p.Numbers, number), append(p.Experts, expert)
}

// picker gives Dropped for a pick that is not in the excerpt.
func (r Replay) picker(rank, index int) picker {
	held, next := r.Excerpt[index], r.Starts[rank]
	at, _ := slices.BinarySearch(held.Numbers, next)
	return func(_ *rand.Rand, picks []int32) {
		for k := range picks {
			picks[k] = Dropped
			if at < len(held.Numbers) && held.Numbers[at] == next {
				picks[k] = held.Experts[at]
				at++
			}
			next++
		}
	}
}
