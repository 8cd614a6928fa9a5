// Package quantile has the project's quantiles, which go by the nearest rank. The result
// is one of the values, so the median of two values is the smaller. The two other medians
// are for callers that must not lean that way.
package quantile

import (
	"cmp"
	"math"
	"slices"
)

// OfSorted returns the smallest value that at least this share of the sorted
// values do not exceed. With no values, it returns zero.
func OfSorted[T any](sorted []T, share float64) (value T) {
	if len(sorted) == 0 {
		return value
	}
	// A share such as 0.999 is slightly larger in binary, which could skip a rank.
	const roundingError = 1e-11
	rank := int(math.Ceil((share - roundingError) * float64(len(sorted))))
	return sorted[max(rank, 1)-1]
}

// Of is OfSorted for values in any order, which it leaves as they are.
func Of[T cmp.Ordered](values []T, share float64) T {
	return OfSorted(slices.Sorted(slices.Values(values)), share)
}

// Median is the quantile at one half.
func Median[T cmp.Ordered](values []T) T { return Of(values, 0.5) }

// UpperMedian takes the greater of two middle values. With no values, it returns zero.
func UpperMedian[T cmp.Ordered](values []T) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// MidMedian takes the mean of two middle values, so it favours neither side of a comparison.
func MidMedian(values []float64) float64 { return (Median(values) + UpperMedian(values)) / 2 }
