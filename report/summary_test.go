package report

import (
	"strings"
	"testing"
	"time"
)

func TestSummarizeByNearestRank(t *testing.T) {
	for count, want := range map[int]Summary{
		1:    {1, 1, 1, 1, 1, 1, 1},
		3:    {1, 2, 2, 3, 3, 3, 3},
		10:   {1, 5.5, 5, 9, 10, 10, 10},
		100:  {1, 50.5, 50, 90, 99, 100, 100},
		1000: {1, 500.5, 500, 900, 990, 999, 1000},
		1001: {1, 501, 501, 901, 991, 1000, 1001},
		// The first count at which 99.9% of it, in float64, is just over a whole number.
		41000: {1, 20500.5, 20500, 36900, 40590, 40959, 41000},
	} {
		times := make([]time.Duration, count)
		for i := range times {
			times[i] = time.Duration(count-i) * time.Microsecond
		}
		if got := Summarize(times, time.Microsecond); *got != want {
			t.Errorf("1 to %d: got %+v, want %+v", count, *got, want)
		}
		if times[count-1] != time.Microsecond {
			t.Error("the times were reordered")
		}
	}
	if got := Summarize(nil, time.Microsecond); got != nil {
		t.Errorf("no times give %+v", got)
	}
}

func TestWarningNamesThePercentilesThatAreTheMaximum(t *testing.T) {
	for _, count := range []int{1, 9, 10, 99, 100, 999, 1000} {
		times := make([]time.Duration, count)
		times[0] = 1
		s, warning := Summarize(times, 1), TooFewSamples(count, "--iters")
		for name, value := range map[string]float64{"p90": s.P90, "p99,": s.P99, "p999": s.P999} {
			if strings.Contains(warning, name) != (value == s.Max) {
				t.Errorf("%d samples: %s is %g, and the warning %q", count, name, value, warning)
			}
		}
	}
}
