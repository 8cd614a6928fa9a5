package quantile

import "testing"

func TestQuantilesAreByNearestRank(t *testing.T) {
	thousand := make([]int, 1000)
	for i := range thousand {
		thousand[i] = 1000 - i
	}
	for _, c := range []struct {
		values []int
		share  float64
		want   int
	}{
		{nil, 0.5, 0},
		{[]int{9, 3}, 0.5, 3},
		{[]int{9, 3, 5}, 0.5, 5},
		{[]int{9, 3, 5}, 0, 3},
		{[]int{9, 3, 5}, 1, 9},
		{thousand, 0.999, 999},
		{thousand, 0.07, 70},
	} {
		if got := Of(c.values, c.share); got != c.want {
			t.Errorf("the %v quantile of %d values is %d, want %d", c.share, len(c.values), got, c.want)
		}
	}
}

func TestMediansDifferOnlyOnAnEvenCount(t *testing.T) {
	for want, values := range map[[3]float64][]float64{{3, 4, 5}: {9, 3, 1, 5}, {5, 5, 5}: {9, 3, 5}, {}: nil} {
		if got := [3]float64{Median(values), MidMedian(values), UpperMedian(values)}; got != want {
			t.Errorf("the medians of %v are %v, want %v", values, got, want)
		}
	}
}
