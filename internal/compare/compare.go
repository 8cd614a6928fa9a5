// Package compare judges new records against a baseline. A red light must mean
// something: a case is slower only if its change is both large and more than its
// repeats' noise could explain, given how many cases had the chance to stray.
package compare

import (
	"cmp"
	"math"
	"slices"

	"epbench/report"
)

// A Verdict is what became of a case, or of a part of one.
type Verdict string

// The verdicts.
const (
	Unclear Verdict = "unclear" // past the threshold, but too noisy to settle
	Failed  Verdict = "failed"
	Slower  Verdict = "slower"
	Missing Verdict = "missing"
	Faster  Verdict = "faster"
	New     Verdict = "new"
	Same    Verdict = "same"
)

var (
	// Verdicts are in the order in which cases are listed.
	Verdicts = []Verdict{Unclear, Failed, Slower, Missing, Faster, New, Same}
	// A case takes the gravest verdict of its parts.
	byGravity = []Verdict{Failed, Slower, Missing, Unclear, Faster, Same, New}
)

// Options say how to judge.
type Options struct {
	// Threshold is the least change that matters: 0.05 is 5%.
	Threshold float64
	// Strict makes an unclear case fail.
	Strict bool
	Metric Metric
}

// DefaultThreshold is the threshold unless the user gives another.
const DefaultThreshold = 0.05

// A Result is the judgement of all cases, in the order of Verdicts.
type Result struct {
	Options
	Cases []*Case
	// Old and New are the records that were compared.
	Old, New []*report.Record
	// Earlier are records from before the new ones. They are not judged, and serve for trends.
	Earlier []*report.Record
	// compared counts the cases that share the risk of a false alarm.
	compared int
	// leftOut counts cases of the baseline that could not serve as one.
	leftOut int
}

// Judge compares two sets of records. Each record is one sample.
func Judge(before, after []*report.Record, options Options) *Result {
	result := &Result{Options: options, Old: before, New: after}
	result.match()
	for _, c := range result.Cases {
		c.gather(options.Metric)
		if c.comparable() > 0 {
			result.compared++
		}
	}
	for _, c := range result.Cases {
		// A case's parts share its share, so that thousands of paths do not blunt the other cases' tests.
		alpha := risk / float64(max(result.compared*c.comparable(), 1))
		for i := range c.Parts {
			c.Parts[i].Verdict = c.Parts[i].judge(options.Threshold, alpha)
		}
		c.decide()
	}
	result.explainMissing()
	slices.SortStableFunc(result.Cases, func(a, b *Case) int {
		if a.Verdict == Same && b.Verdict == Same {
			return 0
		}
		return cmp.Or(slices.Index(Verdicts, a.Verdict)-slices.Index(Verdicts, b.Verdict), largerFirst(a.Change, b.Change))
	})
	return result
}

func largerFirst(a, b Change) int { return cmp.Compare(math.Abs(b.shift), math.Abs(a.shift)) }

// Fails says whether a verdict turns the light red.
func (o Options) Fails(v Verdict) bool {
	return v == Slower || v == Failed || v == Missing || v == Unclear && o.Strict
}

// Red says whether any case fails.
func (r *Result) Red() bool {
	return slices.ContainsFunc(r.Cases, func(c *Case) bool { return r.Fails(c.Verdict) })
}

// Count is how many cases have a verdict.
func (r *Result) Count(v Verdict) (n int) {
	for _, c := range r.Cases {
		if c.Verdict == v {
			n++
		}
	}
	return n
}
