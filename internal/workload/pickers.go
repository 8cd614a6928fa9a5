package workload

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A picker fills one token's picks with distinct experts, for each token in turn.
type picker func(rng *rand.Rand, picks []int32)

func (w Workload) picker(rank, index int) picker {
	if chances := w.chances(index); chances != nil {
		return pickByChance(chances, w.TopK)
	}
	first, own := w.ExpertsOf(rank)
	switch w.Rule.Kind {
	case Traced:
		return w.Replay.picker(rank, index)
	case Grouped:
		return pickInGroups(w.Rule.Groups, w.Experts)
	case Local:
		return pickInRange(first, own, w.Experts)
	case Remote:
		return pickInRange(first+own, w.Experts-own, w.Experts)
	}
	return pickInRange(0, w.Experts, w.Experts)
}

// popularity is by expert, and nil unless the rule prefers some to others.
func (w Workload) popularity(index int) (popularity []float64) {
	switch w.Rule.Kind {
	case Traced:
		if w.Replay.Counts != nil {
			return w.Replay.Counts[index]
		}
	case Zipf:
		for expert := range w.Experts {
			popularity = append(popularity, math.Pow(float64(expert+1), -w.Rule.Exponent))
		}
	case Hot:
		popularity = slices.Repeat([]float64{1}, w.Experts)
		first, count := w.ExpertsOf(w.Rule.Rank)
		for expert := first; expert < first+count; expert++ {
			popularity[expert] = hotFactor
		}
	}
	return popularity
}

// pickInRange picks evenly among count ids from first, which wrap round at experts.
func pickInRange(first, count, experts int) picker {
	return func(rng *rand.Rand, picks []int32) {
		drawDistinct(rng, picks, count)
		for k := range picks {
			picks[k] += int32(first)
			if picks[k] >= int32(experts) {
				picks[k] -= int32(experts)
			}
		}
	}
}

// pickInGroups picks groups evenly, and then evenly among their experts.
func pickInGroups(groups Groups, experts int) picker {
	chosen := make([]int32, groups.Chosen)
	return func(rng *rand.Rand, picks []int32) {
		drawDistinct(rng, chosen, groups.Count)
		candidates := 0
		for _, group := range chosen {
			_, count := shareOut(experts, groups.Count, int(group))
			candidates += count
		}
		drawDistinct(rng, picks, candidates)
		for k, candidate := range picks {
			for _, group := range chosen {
				first, count := shareOut(experts, groups.Count, int(group))
				if int(candidate) < count {
					picks[k] = int32(first) + candidate
					break
				}
				candidate -= int32(count)
			}
		}
	}
}

// drawDistinct is Floyd's sampling, shuffled, since that leaves the highest ids last.
func drawDistinct(rng *rand.Rand, picks []int32, experts int) {
	for k := range picks {
		highest := int32(experts - len(picks) + k)
		picks[k] = rng.Int32N(highest + 1)
		if slices.Contains(picks[:k], picks[k]) {
			picks[k] = highest
		}
	}
	shuffle(rng, picks)
}

func shuffle(rng *rand.Rand, ids []int32) {
	rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
}
