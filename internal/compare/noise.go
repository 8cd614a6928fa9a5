package compare

import (
	"maps"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"gonum.org/v1/gonum/mathext"

	"epbench/internal/quantile"
)

// A variance is an estimate, with its degrees of freedom. With none, nothing is known.
type variance struct{ value, freedom float64 }

func (v variance) times(factor float64) variance { return variance{v.value * factor, v.freedom} }

// plus adds independent estimates, by the Welch-Satterthwaite equation.
func (v variance) plus(other variance) variance {
	if other.value == 0 {
		return v
	}
	sum := v.value + other.value
	return variance{sum, sum * sum / (v.value*v.value/v.freedom + other.value*other.value/other.freedom)}
}

// margin is the half width of a two-sided interval that misses with the chance alpha.
func (v variance) margin(alpha float64) float64 {
	if v.value == 0 {
		return 0
	}
	return math.Sqrt(v.value) * stats.InvCDF(stats.TDist{V: v.freedom})(1-alpha/2)
}

// fits says whether the margin for alpha is within some room. It is much faster than finding the margin.
func (v variance) fits(room, alpha float64) bool {
	if v.value == 0 {
		return room >= 0
	}
	return 2*stats.TDist{V: v.freedom}.CDF(-room/math.Sqrt(v.value)) <= alpha
}

// A noise is how much a figure varies when nothing has changed.
//
// It is estimated from the baseline alone. If the new records counted, a very slow one would widen the
// interval and hide the change in the others.
type noise struct {
	// kept are the values that are not outliers.
	kept []float64
	// repeats is the variance within a night. For pairs, it is their number times the variance of the shift.
	repeats variance
	// ownDrift is the variance between nights that is a figure's own, and sharedDrift that which moves all alike.
	ownDrift, sharedDrift variance
	// nightMeans is keyed by the night's number, and meanSize is the mean of 1/n over those nights.
	nightMeans map[int]float64
	meanSize   float64
}

// learnNoise takes one figure's values, and the number of each one's night.
func learnNoise(values []float64, nightOf []int) *noise {
	middle, reach := quantile.MidMedian(values), outlierDistance(minOutlierOverall, values)
	var numbers []int
	var nights [][]float64
	for i, x := range values {
		if math.Abs(x-middle) > reach {
			continue
		}
		place := slices.Index(numbers, nightOf[i])
		if place < 0 {
			place = len(numbers)
			numbers = append(numbers, nightOf[i])
			nights = append(nights, nil)
		}
		nights[place] = append(nights[place], x)
	}
	// Nights that hold few repeats cannot tell noise from drift, so all their spread counts as noise.
	if all := slices.Concat(nights...); len(all) < 2*len(nights) {
		nights = [][]float64{all}
	}

	n := &noise{nightMeans: map[int]float64{}}
	reach = outlierDistance(minOutlierInNight, nights...)
	var squares float64
	for i, night := range nights {
		night = within(night, quantile.MidMedian(night), reach)
		if len(night) == 0 {
			continue
		}
		n.kept = append(n.kept, night...)
		n.nightMeans[numbers[i]] = stats.Mean(night)
		n.meanSize += 1 / float64(len(night))
		n.repeats.freedom += float64(len(night) - 1)
		squares += stats.Variance(night) * float64(len(night)-1)
	}
	n.meanSize /= float64(len(n.nightMeans))
	n.repeats.value = squares / max(n.repeats.freedom, 1)
	return n
}

// pairedNoise takes the differences within pairs. It sets none aside as an outlier, since the survivors of
// a few pairs agree far better than chance would have them. Winsorising deals with a wild pair instead.
func pairedNoise(shifts []float64) *noise {
	_, ofMean := winsorisedMean(shifts)
	return &noise{kept: shifts, repeats: ofMean.times(float64(len(shifts)))}
}

// moderate shrinks each figure's variance towards that of the other figures of its kind, more strongly the
// better they agree (Smyth's moderated t, 2004). It never lowers a variance, so that a noisy case among
// quiet ones raises no false alarm.
func moderate(noises []*noise, paired bool) {
	const fewest, maxPriorFreedom, step = 4, 30.0, 0.25
	var logs []float64
	var chance, known float64
	for _, n := range noises {
		if half := n.repeats.freedom / 2; n.repeats.value > 0 {
			logs = append(logs, math.Log(n.repeats.value)-mathext.Digamma(half)+math.Log(half))
			chance += trigamma(half)
			known += n.repeats.freedom
		}
	}
	if len(logs) < fewest {
		return
	}
	// The prior's degrees of freedom explain whatever spread of the estimates chance does not.
	excess := stats.Variance(logs) - chance/float64(len(logs))
	priorFreedom := min(maxPriorFreedom, known/2)
	for priorFreedom > step && trigamma(priorFreedom/2) < excess {
		priorFreedom -= step
	}
	prior := math.Exp(stats.Mean(logs))
	// Smyth lowers the prior by this factor, which finds too many changes when the figures are few. Pairs
	// go without it, because they have no rank interval to hold those back.
	if !paired {
		prior *= math.Exp(mathext.Digamma(priorFreedom/2)) / (priorFreedom / 2)
	}
	for _, n := range noises {
		if own := n.repeats; own.freedom > 0 {
			blended := (priorFreedom*prior + own.freedom*own.value) / (priorFreedom + own.freedom)
			n.repeats = variance{max(own.value, blended), own.freedom + priorFreedom}
		}
	}
}

func trigamma(x float64) float64 { return mathext.Zeta(2, x) }

// With fewer degrees of freedom than this for drift, the intervals would be too wide for any verdict.
const leastFreedom = 4

// poolDrift estimates the variance between nights from all figures of one kind together, since a
// few nights of one figure say little. It takes medians over figures, so that no one sways the rest.
func poolDrift(noises []*noise) {
	noises = slices.DeleteFunc(slices.Clone(noises), func(n *noise) bool { return len(n.nightMeans) < 2 })
	if len(noises) == 0 {
		return
	}
	var spreads, drifts []float64
	deviations := map[int][]float64{}
	for _, n := range noises {
		means := slices.Sorted(maps.Values(n.nightMeans))
		for night, mean := range n.nightMeans {
			deviations[night] = append(deviations[night], mean-stats.Mean(means))
		}
		spread := stats.Variance(means)
		spreads = append(spreads, spread)
		// A sample variance is under the true one more often than not (Wilson and Hilferty).
		unbiased := spread / math.Pow(1-2/(9*float64(len(means)-1)), 3)
		drifts = append(drifts, unbiased-n.repeats.value*n.meanSize)
	}
	var nightEffects []float64
	for _, night := range slices.Sorted(maps.Keys(deviations)) {
		nightEffects = append(nightEffects, quantile.MidMedian(deviations[night]))
	}
	count, freedom := float64(len(noises)), float64(len(nightEffects)-1)
	total := max(0, quantile.MidMedian(drifts))
	// The median of independent figures varies too, with π/2 times the variance of their mean.
	shared := max(0, stats.Variance(nightEffects)-math.Pi/2*quantile.MidMedian(spreads)/count)
	for i, n := range noises {
		// A figure that drifts far more than the rest keeps the part of its drift that chance cannot
		// explain.
		own := max(total, spreads[i]/3-n.repeats.value*n.meanSize)
		n.ownDrift = variance{max(0, own-shared), max(leastFreedom, count*freedom/2)}
		n.sharedDrift = variance{shared, freedom}
	}
}

// ofShift gives the variance of the shift to a new night of so many values, and a margin to add for
// the drift that all figures share. That drift is one event, so its risk is not divided among cases.
func (n *noise) ofShift(before, after int) (v variance, shared float64) {
	nights := 1 + 1/float64(len(n.nightMeans))
	v = n.repeats.times(meanVariance(before) + meanVariance(after)).plus(n.ownDrift.times(nights))
	return v, n.sharedDrift.times(nights).margin(2 * risk)
}

// withSharedDrift adds the drift that all figures share to a shift's variance, for an interval that stands alone.
func (n *noise) withSharedDrift(v variance) variance {
	if n.sharedDrift.value == 0 {
		return v
	}
	nights := 1 + 1/float64(len(n.nightMeans))
	return v.plus(variance{n.sharedDrift.value * nights, max(leastFreedom, n.sharedDrift.freedom)})
}
