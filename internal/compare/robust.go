package compare

import (
	"math"
	"slices"
	"sort"

	"github.com/aclements/go-moremath/stats"

	"epbench/internal/quantile"
)

// This file has the estimators that are robust to outliers. All work on logarithms.

// normal95 is the quantile of the normal distribution for a two-sided 95% interval.
const normal95 = 1.96

// trimmedMean leaves out a fifth of the values at each end, and at least one if there are three.
func trimmedMean(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	trim := len(sorted) / 5
	if len(sorted) >= 3 {
		trim = max(trim, 1)
	}
	return stats.Mean(sorted[trim : len(sorted)-trim])
}

// meanVariance is the variance of the trimmedMean of n normal values, in units of one value's variance.
func meanVariance(n int) float64 {
	switch {
	case n < 3:
		return 1 / float64(n)
	case n == 3: // which is the median
		return 0.449
	}
	return 1.15 / float64(n)
}

// winsorisedMean gives the 20% winsorised mean of two or more values, and its variance (Dixon and Tukey,
// 1968). Under five values it changes none, and so gives the figures of Student's t-test.
func winsorisedMean(values []float64) (mean float64, ofMean variance) {
	sorted := slices.Sorted(slices.Values(values))
	tail := len(sorted) / 5
	least, most := sorted[tail], sorted[len(sorted)-1-tail]
	for i, x := range sorted {
		sorted[i] = min(max(x, least), most)
	}
	n, freedom := float64(len(sorted)), winsorisedFreedom(len(sorted))
	widening := (n - 1) / freedom
	return stats.Mean(sorted), variance{stats.Variance(sorted) / n * widening * widening, freedom}
}

func winsorisedFreedom(n int) float64 { return float64(n - 2*(n/5) - 1) }

// A value this close to the median is never an outlier, however well the other values agree.
var (
	minOutlierInNight = math.Log(1.05)
	minOutlierOverall = math.Log(1.25)
)

// outlierDistance is Hampel's identifier. A value is an outlier if it is further from the median than five
// standard deviations, as estimated from the median absolute deviation.
func outlierDistance(least float64, groups ...[]float64) float64 {
	const deviations, normalMAD = 5, 0.6745
	var distances []float64
	for _, group := range groups {
		middle := quantile.MidMedian(group)
		for _, x := range group {
			distances = append(distances, math.Abs(x-middle))
		}
	}
	return max(least, deviations*quantile.MidMedian(distances)/normalMAD)
}

func within(values []float64, middle, reach float64) []float64 {
	return slices.DeleteFunc(slices.Clone(values), func(x float64) bool { return math.Abs(x-middle) > reach })
}

func withoutOutliers(values []float64, least float64) []float64 {
	return within(values, quantile.MidMedian(values), outlierDistance(least, values))
}

// rankInterval is Moses's 95% interval for the shift between two samples, the one that goes with the
// Mann-Whitney test. It assumes nothing of their shape, and no end falls when a value of after rises.
// With five or more values after, it is narrowed if need be so that no one of them can set an end.
func rankInterval(before, after []float64) (low, high float64) {
	before, after = quantiles(before), quantiles(after)
	shifts := make([]float64, 0, len(before)*len(after))
	for _, old := range before {
		for _, now := range after {
			shifts = append(shifts, now-old)
		}
	}
	slices.Sort(shifts)
	outside := criticalU(len(before), len(after))
	if len(after) >= 5 && len(before) > 1 {
		outside = max(outside, len(before))
	}
	return shifts[outside], shifts[len(shifts)-1-outside]
}

// criticalU is the greatest Mann-Whitney statistic that is significant at 5%, or 0 if none is.
func criticalU(m, n int) int {
	const mostExact = 100 // The exact distribution costs the square of the pairs.
	if pairs := float64(m * n); pairs > mostExact {
		return max(0, int(pairs/2-0.5-normal95*math.Sqrt(pairs*float64(m+n+1)/12)))
	}
	u := stats.UDist{N1: m, N2: n}
	return sort.Search(m*n/2, func(i int) bool { return u.CDF(float64(i+1)) > 0.025 })
}

// quantiles reduces a large sample to 100 quantiles, since its pairs would be too many to sort.
func quantiles(values []float64) []float64 {
	const most = 100
	if len(values) <= most {
		return values
	}
	sorted := slices.Sorted(slices.Values(values))
	kept := make([]float64, most)
	for i := range kept {
		kept[i] = sorted[(2*i+1)*len(sorted)/(2*most)]
	}
	return kept
}
