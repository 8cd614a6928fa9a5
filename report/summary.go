package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"epbench/internal/quantile"

	"github.com/montanaflynn/stats"
)

// A Summary describes a set of times. Its percentiles are by nearest rank, so
// each is a time that was measured.
type Summary struct {
	Min  float64 `json:"min"`
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// Summarize describes times in multiples of unit. It returns nil if there are none.
func Summarize(times []time.Duration, unit time.Duration) *Summary {
	if len(times) == 0 {
		return nil
	}
	nanos := make(stats.Float64Data, len(times))
	for i, t := range times {
		nanos[i] = float64(t)
	}
	slices.Sort(nanos)
	// The only error from stats is for empty input.
	inUnits := func(value float64, _ error) float64 { return math.Round(value) / float64(unit) }
	percentile := func(percent float64) float64 { return quantile.OfSorted(nanos, percent/100) / float64(unit) }
	return &Summary{
		Min: inUnits(nanos.Min()), Mean: inUnits(nanos.Mean()), Max: inUnits(nanos.Max()),
		P50: percentile(50), P90: percentile(90), P99: percentile(99), P999: percentile(99.9),
	}
}

// TooFewSamples warns of the percentiles that count samples cannot tell from
// the maximum, and is empty if there are none. The flag is what sets the count.
func TooFewSamples(count int, flag string) string {
	var names, needs []string
	for _, p := range []struct {
		name    string
		samples int
	}{{"p90", 10}, {"p99", 100}, {"p999", 1000}} {
		if count < p.samples {
			names, needs = append(names, p.name), append(needs, fmt.Sprint(p.samples))
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("%s=%d is too few for %s (at least %s): the maximum is reported instead",
		flag, count, strings.Join(names, ", "), strings.Join(needs, ", "))
}
