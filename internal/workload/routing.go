package workload

import (
	"cmp"
	"math/rand/v2"
)

// Dropped is a pick that goes to no expert.
const Dropped = -1

// drawnRoutings is the size of the pool, unless a trace fills it.
const drawnRoutings = 16

// A Workload is a shape and the rules that fill it.
type Workload struct {
	Shape
	Rule Rule
	Seed uint64
	Drop float64 // share of picks that are Dropped

	Replay Replay // for a Traced rule
	Map    Map    // see WithMap
}

// PoolSize is the number of routings that steps cycle through.
// Drawn ones go through all the layers of a map equally often.
func (w Workload) PoolSize() int {
	layers := max(1, len(w.Map.Layers))
	return cmp.Or(w.Replay.Routings, (drawnRoutings+layers-1)/layers*layers)
}

// A Routing is one rank's picks for one step. Both slices are [token][TopK].
type Routing struct {
	Picks   []int32
	Weights []float32
}

// Route draws routing number index of a rank: distinct experts for each token,
// as the rule says, with weights that sum to one before any are dropped.
// Under a map, it picks the slots that hold them.
func (w Workload) Route(rank, index int) Routing {
	// An excerpt of a trace was mapped when it was cut.
	if w.Map.Layers == nil || w.Replay.Starts != nil {
		return w.draw(rank, index)
	}
	r := w.Unmapped().draw(rank, index)
	w.mapPicks(r.Picks, rank, index)
	return r
}

func (w Workload) draw(rank, index int) Routing {
	rng := rand.New(w.stream(routingStream, rank, index))
	pick := w.picker(rank, index)
	size := w.Tokens[rank] * w.TopK
	r := Routing{Picks: make([]int32, size), Weights: make([]float32, size)}
	for at := 0; at < size; at += w.TopK {
		picks := r.Picks[at : at+w.TopK]
		pick(rng, picks)
		drawWeights(rng, r.Weights[at:at+w.TopK])
		for k := range picks {
			// Recorded counts may go on past the experts, to those that cause no traffic.
			if rng.Float64() < w.Drop || int(picks[k]) >= w.Experts {
				picks[k] = Dropped
			}
		}
	}
	return r
}

// drawWeights keeps every weight well above zero, so no row can go wrong unseen.
func drawWeights(rng *rand.Rand, weights []float32) {
	var sum float32
	for k := range weights {
		weights[k] = float32(1<<20 + rng.Int32N(3<<20))
		sum += weights[k]
	}
	for k := range weights {
		weights[k] /= sum
	}
}

// Each use of randomness has a stream of its own.
const (
	routingStream = iota
	tokenStream
	outputStream
)

func (w Workload) stream(keys ...int) *rand.PCG {
	state := w.Seed
	for _, key := range keys {
		state = rand.NewPCG(state, uint64(key)).Uint64() + uint64(key)
	}
	return rand.NewPCG(state, w.Seed)
}
