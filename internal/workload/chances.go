package workload

import (
	"math/rand/v2"
	"slices"
	"sync"
)

// chancesKey is all that a workload's chances depend on.
type chancesKey struct {
	rule                 Rule
	ranks, experts, topK int
	counts               *float64
}

// latest caches the last result. A check draws the routing of every source, and would otherwise sort all
// the experts for each.
var latest struct {
	sync.Mutex
	key     chancesKey
	chances []float64
}

// chances are nil unless the rule prefers some experts. Callers must not change them.
func (w Workload) chances(index int) []float64 {
	key := chancesKey{rule: w.Rule, ranks: w.Ranks(), experts: w.Experts, topK: w.TopK}
	if w.Replay.Counts != nil {
		key.counts = &w.Replay.Counts[index][0]
	}
	latest.Lock()
	defer latest.Unlock()
	if latest.key != key {
		latest.key, latest.chances = key, nil
		if popularity := w.popularity(index); popularity != nil {
			latest.chances = chances(popularity, w.TopK)
		}
	}
	return latest.chances
}

// chances gives each expert's probability of being among a token's picks. They are proportional to
// popularity, but capped at 1, with the excess shared among the other experts.
func chances(popularity []float64, topK int) []float64 {
	rising := slices.Sorted(slices.Values(popularity))
	sums := make([]float64, len(rising)+1)
	for i, p := range rising {
		sums[i+1] = sums[i] + p
	}
	uncertain, picks := len(rising), float64(topK)
	for picks > 1 && rising[uncertain-1]*picks > sums[uncertain] {
		uncertain--
		picks--
	}
	chances := make([]float64, len(popularity))
	for expert, p := range popularity {
		if p > 0 {
			chances[expert] = min(1, p*picks/sums[uncertain])
		}
	}
	return chances
}

// pickByChance is systematic sampling: it lays the chances end to end, and picks
// at steps of 1 from a random start. Drawing one expert after another would
// flatten the load. Where too few experts have any chance, the other picks are Dropped.
func pickByChance(chances []float64, topK int) picker {
	const one = 1 << 40 // fixed point, so that rounding cannot repeat a pick
	var order []int32
	for expert, chance := range chances {
		if chance > 0 {
			order = append(order, int32(expert))
		}
	}
	ends, tokens := make([]int64, len(order)), 0
	// The experts are reshuffled now and then, so that no two are always picked together.
	tokensPerOrder := 1 + len(order)/(4*topK)
	return func(rng *rand.Rand, picks []int32) {
		if tokens%tokensPerOrder == 0 {
			shuffle(rng, order)
			var end int64
			for i, expert := range order {
				end += int64(chances[expert] * one)
				ends[i] = end
			}
		}
		tokens++
		possible := min(topK, len(order))
		at := rng.Int64N(min(one, ends[len(ends)-1]-int64(possible-1)*one))
		for k := range picks {
			picks[k] = Dropped
			if k < possible {
				i, _ := slices.BinarySearch(ends, at+int64(k)*one+1)
				picks[k] = order[i]
			}
		}
		shuffle(rng, picks[:possible])
	}
}
