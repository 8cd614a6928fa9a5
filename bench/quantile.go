package bench

import (
	"cmp"
	"slices"
	"time"
)

// quantile is the value with about that share below it, or else zero. It rounds
// down, so the median of two is the smaller.
func quantile[T cmp.Ordered](values []T, share float64) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)-1))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
