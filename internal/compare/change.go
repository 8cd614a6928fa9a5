package compare

import (
	"fmt"
	"math"
	"sort"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"

	"epbench/internal/config"
	"epbench/internal/figures"
)

// risk is the chance that any unchanged figure is found significant, in either
// direction. Each case gets an equal share of it (Bonferroni).
const risk = 0.05

// A Change is how one figure moved.
type Change struct {
	Part   string `json:"part,omitempty"`
	Metric string `json:"metric,omitempty"`
	Unit   string `json:"unit,omitempty"`
	// Old and New are geometric means, and 0 for a side with no figure.
	Old        float64 `json:"old,omitempty"`
	New        float64 `json:"new,omitempty"`
	OldSamples int     `json:"old_samples"`
	NewSamples int     `json:"new_samples"`
	// Percent is New over Old, less 100. All the intervals of a comparison hold
	// together, 19 times in 20, so one leaves out 0 just if its P is significant.
	Percent  *float64    `json:"change_percent,omitempty"`
	Interval *[2]float64 `json:"interval_percent,omitempty"`
	P        *float64    `json:"p,omitempty"`
	// ThresholdOnly says that there was one sample a side, and so no test.
	ThresholdOnly bool `json:"threshold_only,omitempty"`
	// RepeatsNeeded on each side would settle an unclear change 4 times in 5.
	RepeatsNeeded int `json:"repeats_needed,omitempty"`

	// before and after are logarithms, and shift is the difference of their means.
	before, after []float64
	shift         float64
}

// judge fills in the change. A test is significant if its p is under alpha.
func (c *Change) judge(threshold, alpha float64) Verdict {
	c.OldSamples, c.NewSamples = len(c.before), len(c.after)
	c.Old, c.New = geometricMean(c.before), geometricMean(c.after)
	switch {
	case c.after == nil:
		return Missing
	case c.before == nil:
		return New
	}
	c.shift = stats.Mean(c.after) - stats.Mean(c.before)
	c.Percent = new(percent(c.shift))
	c.ThresholdOnly = c.OldSamples == 1 && c.NewSamples == 1
	if !c.ThresholdOnly {
		c.test(alpha)
	}
	switch {
	case math.Abs(*c.Percent) <= 100*threshold:
		return Same
	case !c.ThresholdOnly && *c.P >= alpha:
		c.RepeatsNeeded = c.repeatsNeeded(alpha)
		return Unclear
	case c.shift > 0 != isRate(c.Unit):
		return Slower
	}
	return Faster
}

func geometricMean(logs []float64) float64 {
	if logs == nil {
		return 0
	}
	return rounded(math.Exp(stats.Mean(logs)))
}

// percent is capped, as two noisy repeats can give an interval past any float.
func percent(shift float64) float64 { return rounded(100 * math.Expm1(min(shift, 20))) }

// rounded hides the last bits, so that 100 to 105 is 5% and no more.
func rounded(x float64) float64 { return math.Round(x*1e9) / 1e9 }

// variances lends a lone sample the other side's.
func (c *Change) variances() (before, after float64) {
	before, after = stats.Variance(c.before), stats.Variance(c.after)
	if c.OldSamples == 1 || c.NewSamples == 1 {
		return before + after, before + after
	}
	return before, after
}

// welch gives the standard error of a shift, and its distribution in those units.
func welch(variance1, n1, variance2, n2 float64) (standardError float64, t stats.TDist) {
	a, b := variance1/n1, variance2/n2
	return math.Sqrt(a + b), stats.TDist{V: (a + b) * (a + b) / (a*a/(n1-1) + b*b/(n2-1))}
}

func (c *Change) test(alpha float64) {
	before, after := c.variances()
	standardError, t := welch(before, float64(c.OldSamples), after, float64(c.NewSamples))
	var p, margin float64
	switch {
	case standardError < 1e-12: // repeats that agree exactly leave no doubt
		if *c.Percent == 0 {
			p = 1
		}
	case c.OldSamples == 1 || c.NewSamples == 1: // Welch's test needs two a side
		t = stats.TDist{V: float64(c.OldSamples + c.NewSamples - 2)}
		p, margin = 2*t.CDF(-math.Abs(c.shift)/standardError), standardError*stats.InvCDF(t)(1-alpha/2)
	default:
		sample := func(logs []float64) *benchmath.Sample { return benchmath.NewSample(logs, &benchmath.DefaultThresholds) }
		p, margin = benchmath.AssumeNormal.Compare(sample(c.before), sample(c.after)).P, standardError*stats.InvCDF(t)(1-alpha/2)
	}
	c.P, c.Interval = &p, &[2]float64{percent(c.shift - margin), percent(c.shift + margin)}
}

// repeatsNeeded supposes that the shift and the noise stay as they are.
func (c *Change) repeatsNeeded(alpha float64) int {
	const fourInFive = 0.8416 // that quantile of the normal distribution
	before, after := c.variances()
	least := min(c.OldSamples, c.NewSamples) + 1
	return least + sort.Search(config.MaxRepeat-least, func(more int) bool {
		n := float64(least + more)
		standardError, t := welch(before, n, after, n)
		return 2*t.CDF(fourInFive-math.Abs(c.shift)/standardError) < alpha
	})
}

// Value spells a figure of the change's unit, or a dash for none.
func (c Change) Value(x float64) string {
	switch {
	case x == 0:
		return "-"
	case c.Unit == unitMicros:
		return figures.Time(x)
	}
	return figures.Number(x) + " " + c.Unit
}

// Signed spells the change, as "+7.2%".
func (c Change) Signed() string {
	if c.Percent == nil {
		return "-"
	}
	return signed(*c.Percent)
}

// Range spells the interval, as "-1.3% to +16.4%".
func (c Change) Range() string {
	if c.Interval == nil {
		return "-"
	}
	return signed(c.Interval[0]) + " to " + signed(c.Interval[1])
}

// Samples spells how many each side had, as "6+6".
func (c Change) Samples() string { return fmt.Sprintf("%d+%d", c.OldSamples, c.NewSamples) }

func signed(percent float64) string {
	switch {
	case percent > 1e6:
		return "any"
	case percent >= 1000:
		return fmt.Sprintf("%+.0f%%", percent)
	}
	return fmt.Sprintf("%+.1f%%", percent)
}
