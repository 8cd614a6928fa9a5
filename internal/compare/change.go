package compare

import (
	"math"
	"sort"

	"github.com/aclements/go-moremath/stats"

	"epbench/internal/config"
	"epbench/report"
)

const (
	// risk is the group-wise significance level: the chance that any unchanged figure is found
	// significant, in either direction. Each case gets an equal share of it (Bonferroni).
	risk = 0.05
	// The verdict is Same only if a figure's own 95% intervals rule out a change of this many times the
	// threshold. Each such verdict stands alone, so that risk is not divided among cases.
	thresholdsRuledOut = 4
	// The simultaneous interval, which is the one printed, is wider, and must rule out this many.
	thresholdsRuledOutTogether = 8
)

// A Change is how one figure moved.
type Change struct {
	Part   string `json:"part,omitempty"`
	Metric string `json:"metric,omitempty"`
	Unit   string `json:"unit,omitempty"`
	// Old and New are trimmed geometric means, and 0 for a side with no figure.
	Old        float64 `json:"old,omitempty"`
	New        float64 `json:"new,omitempty"`
	OldSamples int     `json:"old_samples"`
	NewSamples int     `json:"new_samples"`
	// Pairs is how many of the samples were judged as pairs. New is then Old moved by the pairs' change.
	Pairs int `json:"pairs,omitempty"`
	// Percent is the change from Old to New. The intervals of a comparison are 95% simultaneous confidence intervals.
	Percent  *float64    `json:"change_percent,omitempty"`
	Interval *[2]float64 `json:"interval_percent,omitempty"`
	P        *float64    `json:"p,omitempty"`
	// ThresholdOnly says that there was one sample a side, and so no test.
	ThresholdOnly bool `json:"threshold_only,omitempty"`
	// RepeatsNeeded is how many repeats on each side would settle an unclear change, with 80% power.
	RepeatsNeeded int `json:"repeats_needed,omitempty"`

	before, after sample
	// paired are the differences within pairs, and shift is the change, all in logarithms.
	paired []float64
	shift  float64
	noise  *noise
}

// A sample is the logarithms of one side's figures, and the record that each came from.
type sample struct {
	logs    []float64
	records []*report.Record
}

func (c *Change) comparable() bool { return c.before.logs != nil && c.after.logs != nil }

// judge fills in the change. A test is significant if its p is under alpha.
//
// Each condition for Slower, once met, stays met however much worse any new value gets.
func (c *Change) judge(threshold, alpha float64) Verdict {
	c.OldSamples, c.NewSamples, c.Pairs = len(c.before.logs), len(c.after.logs), len(c.paired)
	c.Old, c.New = figureOf(c.before.logs, true), figureOf(c.after.logs, false)
	switch {
	case c.NewSamples == 0:
		return Missing
	case c.OldSamples == 0:
		return New
	}
	c.ThresholdOnly = c.OldSamples == 1 && c.NewSamples == 1
	low, high := c.estimate()
	c.Percent = new(percent(c.shift))
	significant := c.test(alpha, low, high)

	// The rank interval must clear the threshold too. That guards against what the baseline cannot show: a
	// new night that is noisier, and drift where the baseline has only one night.
	least := 100 * threshold
	clears := c.paired != nil || percent(low) > least || percent(high) < -least
	isSmall := math.Abs(*c.Percent) <= least
	isWorse := c.shift > 0
	if isRate(c.Unit) {
		isWorse = !isWorse
	}
	signsDisagree := low*c.shift < 0
	switch {
	case isSmall && c.isSame(threshold, alpha, low, high):
		return Same
	case isSmall || !significant || !clears || signsDisagree:
		c.RepeatsNeeded = c.repeatsNeeded(threshold, alpha)
		return Unclear
	case isWorse:
		return Slower
	}
	return Faster
}

// isSame says whether both the interval given and the t-test rule out a large change. The rank interval is
// not enough, since it knows nothing of drift, and covers far less than 95% when records are few.
func (c *Change) isSame(threshold, alpha, low, high float64) bool {
	if max(high, -low) > math.Log1p(thresholdsRuledOut*threshold) {
		return false
	}
	if c.ThresholdOnly {
		return true
	}
	v, shared := c.withNewNoise().varianceWith(c.sizes())
	return c.rulesOutLarge(math.Abs(c.shift), v, shared, threshold, alpha)
}

// withNewNoise gives a copy whose noise is pooled with the new records', if they are the noisier. A few
// baseline records can agree by chance. No verdict of Slower may rest on this; see noise.
func (c *Change) withNewNoise() *Change {
	if c.paired != nil {
		return c
	}
	pooled, logs := *c.noise, withoutOutliers(c.after.logs, minOutlierInNight)
	old, now := c.noise.repeats, variance{stats.Variance(logs), float64(len(logs) - 1)}
	switch {
	case old.freedom == 0:
		pooled.repeats = now
	case now.value > old.value:
		pooled.repeats.value = (old.freedom*old.value + now.freedom*now.value) / (old.freedom + now.freedom)
	}
	other := *c
	other.noise = &pooled
	return &other
}

// rulesOutLarge says whether the t intervals around a shift of this size are narrow enough for Same.
// It takes the results of varianceWith.
func (c *Change) rulesOutLarge(size float64, v variance, shared, threshold, alpha float64) bool {
	return c.noise.withSharedDrift(v).fits(math.Log1p(thresholdsRuledOut*threshold)-size, risk) &&
		v.fits(math.Log1p(thresholdsRuledOutTogether*threshold)-size-shared, alpha)
}

// centre is one side's figure, as a logarithm. Outliers are removed only from the baseline. Otherwise a
// new value that got bad enough to be an outlier would improve the figure.
func centre(logs []float64, isBaseline bool) float64 {
	if isBaseline {
		logs = withoutOutliers(logs, minOutlierOverall)
	}
	return trimmedMean(logs)
}

func figureOf(logs []float64, isBaseline bool) float64 {
	if logs == nil {
		return 0
	}
	return rounded(math.Exp(centre(logs, isBaseline)))
}

// Typical is the figure that a comparison gives to one side's values, or 0 if none is above 0.
func Typical(values []float64, isBaseline bool) float64 {
	var logs []float64
	for _, x := range values {
		if x > 0 {
			logs = append(logs, math.Log(x))
		}
	}
	return figureOf(logs, isBaseline)
}

// estimate sets the shift, and gives a 95% interval for it that makes no allowance for other cases.
func (c *Change) estimate() (low, high float64) {
	if c.paired == nil {
		c.shift = centre(c.after.logs, false) - centre(c.before.logs, true)
		return rankInterval(c.noise.kept, c.after.logs)
	}
	c.shift, _ = winsorisedMean(c.paired)
	c.New = rounded(c.Old * math.Exp(c.shift))
	v, _ := c.varianceWith(c.sizes())
	margin := v.margin(risk)
	return c.shift - margin, c.shift + margin
}

// sizes are the numbers of values that the shift rests on.
func (c *Change) sizes() (before, after int) {
	if c.paired != nil {
		return c.Pairs, c.Pairs
	}
	return len(c.noise.kept), c.NewSamples
}

// varianceWith returns the variance of the shift for these sample sizes, and the margin for shared drift.
func (c *Change) varianceWith(before, after int) (v variance, shared float64) {
	if c.paired != nil {
		return c.noise.repeats.times(1 / float64(after)), 0
	}
	return c.noise.ofShift(before, after)
}

// test sets P and the interval, which is never narrower than the one given. A baseline
// of one record says nothing of noise, so there is no test and any shift passes.
func (c *Change) test(alpha, low, high float64) (significant bool) {
	if c.ThresholdOnly {
		return true
	}
	c.Interval = &[2]float64{percent(low), percent(high)}
	if c.noise.repeats.freedom == 0 {
		return true
	}
	v, shared := c.varianceWith(c.sizes())
	margin := shared + v.margin(alpha)
	c.Interval = &[2]float64{percent(min(low, c.shift-margin)), percent(max(high, c.shift+margin))}
	p := 1.0
	if beyondDrift := math.Abs(c.shift) - shared; beyondDrift > 1e-12 {
		p = 2 * stats.TDist{V: v.freedom}.CDF(-beyondDrift/max(math.Sqrt(v.value), 1e-15))
	}
	c.P = &p
	return p < alpha
}

// percent is capped, as two noisy repeats can give an interval past any float.
func percent(shift float64) float64 { return rounded(100 * math.Expm1(min(shift, 20))) }

// rounded removes floating-point error, so that a change from 100 to 105 is exactly 5%.
func rounded(x float64) float64 { return math.Round(x*1e9) / 1e9 }

// repeatsNeeded supposes that the shift and both sides' noise stay as they are.
func (c *Change) repeatsNeeded(threshold, alpha float64) int {
	const fourInFive = 0.8416 // the normal quantile for 80% power
	size := math.Abs(c.shift)
	isSmall := size <= math.Log1p(threshold)
	// The room is from the shift to the bound that the interval of ranks must clear.
	room := size - math.Log1p(threshold)
	judged := c
	if isSmall {
		room = math.Log1p(thresholdsRuledOut*threshold) - size
		judged = c.withNewNoise()
	} else if c.paired != nil {
		room = size
	}
	spread := c.noise.repeats.value
	if c.paired == nil {
		spread += stats.Variance(withoutOutliers(c.after.logs, minOutlierInNight))
	}
	_, shared := c.varianceWith(1, 1)
	least := min(c.OldSamples, c.NewSamples) + 1
	return least + sort.Search(config.MaxRepeat-least, func(more int) bool {
		n := least + more
		if (normal95+fourInFive)*math.Sqrt(spread*meanVariance(n)) >= room {
			return false
		}
		v, _ := judged.varianceWith(n, n)
		if c.paired != nil {
			v.freedom = max(v.freedom, winsorisedFreedom(n))
		} else {
			v.freedom = max(v.freedom, float64(n-1))
		}
		if isSmall {
			return c.rulesOutLarge(size+fourInFive*math.Sqrt(v.value), v, shared, threshold, alpha)
		}
		t := stats.TDist{V: v.freedom}
		return 2*t.CDF(fourInFive-(size-shared)/max(math.Sqrt(v.value), 1e-15)) < alpha
	})
}
