// Package compare judges new records against a baseline, or one arm of an experiment against another.
//
// A case is slower only if its change is above the threshold and is statistically significant, allowing
// for noise, for drift between nights and for the number of cases tested. No single record decides a
// verdict, and making a new record slower never removes a verdict of slower.
package compare

import (
	"cmp"
	"math"
	"slices"

	"epbench/internal/figures"
	"epbench/report"
)

// A Verdict is what became of a case, or of a part of one.
type Verdict string

// The verdicts.
const (
	Unclear Verdict = "unclear" // too noisy to settle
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
	// A case takes the most severe verdict of its parts.
	bySeverity = []Verdict{Failed, Slower, Missing, Unclear, Faster, Same, New}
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
	// By is the key whose values are compared, where there is no baseline. All records are then New.
	By    string
	Arms  []*Arm
	Cases []*Case
	// Old and New are the records that were compared.
	Old, New []*report.Record
	// Earlier are records from before the new ones. They are not judged, and serve for trends.
	Earlier []*report.Record
	// compared counts the cases that share the risk of a false alarm.
	compared int
	// leftOut counts the baseline's cases that have no usable record.
	leftOut int
	// nights is the number of nights in the baseline. OnBothSides counts the records that are in both
	// sets.
	nights, OnBothSides int
}

// Judge compares two sets of records. Each record is one sample.
func Judge(before, after []*report.Record, options Options) *Result {
	result := &Result{Options: options, Old: before, New: after}
	result.match()
	result.judge()
	result.explainMissing()
	slices.SortStableFunc(result.Cases, func(a, b *Case) int {
		if a.Verdict == Same && b.Verdict == Same {
			return 0
		}
		return cmp.Or(slices.Index(Verdicts, a.Verdict)-slices.Index(Verdicts, b.Verdict), largerFirst(a.Change, b.Change))
	})
	return result
}

// judge gives each of the cases its verdict.
func (r *Result) judge() {
	for _, c := range r.Cases {
		c.gather(r.Metric)
		if c.comparableParts() > 0 {
			r.compared++
		}
	}
	r.learnNoise()
	for _, c := range r.Cases {
		r.judgeCase(c)
		found := differences(c.Before, c.After)
		// An arm's other settings are listed already, and some of them are circumstances too.
		settings := slices.DeleteFunc(c.Differences, func(setting Difference) bool {
			return slices.ContainsFunc(found, func(d Difference) bool { return d.What == setting.What })
		})
		found = append(found, settings...)
		c.Differences = found
		c.Doubts = append(doubts("new", c.After, c.asideAfter), doubts("old", c.Before, c.asideBefore)...)
	}
}

func (r *Result) judgeCase(c *Case) {
	// A case's share of the risk is divided among its parts, so that thousands of paths do not weaken the
	// other cases' tests. A sweep's later tests of a case spend as much again. Only the slower half of
	// each share is a false alarm, so all of the tests together stay within the risk.
	alpha := risk * c.riskShare() / float64(max(r.compared*c.comparableParts(), 1))
	for i := range c.Parts {
		c.Parts[i].Verdict = c.Parts[i].judge(r.Threshold, alpha)
	}
	c.decide()
}

// learnNoise estimates the noise of every comparable part. Parts with the same metric pool their
// estimates.
func (r *Result) learnNoise() {
	var baseline []*report.Record
	for _, c := range r.Cases {
		baseline = append(baseline, c.Before...)
	}
	nights := figures.Nights(baseline)
	r.nights = len(nights)
	nightOf := map[*report.Record]int{}
	for number, night := range nights {
		for _, record := range night {
			nightOf[record] = number
		}
	}
	type kind struct {
		metric string
		paired bool
	}
	pools := map[kind][]*noise{}
	for _, c := range r.Cases {
		for i := range c.Parts {
			p := &c.Parts[i]
			if !p.comparable() {
				continue
			}
			if r.By != "" {
				p.paired = pairedShifts(p.before, p.after)
			}
			if p.paired != nil { // Drift moves both values of a pair alike.
				p.noise = pairedNoise(p.paired)
			} else {
				var numbers []int
				for _, record := range p.before.records {
					numbers = append(numbers, nightOf[record])
				}
				p.noise = learnNoise(p.before.logs, numbers)
			}
			k := kind{p.Metric, p.paired != nil}
			pools[k] = append(pools[k], p.noise)
		}
	}
	for k, pool := range pools {
		poolDrift(pool)
		moderate(pool, k.paired)
	}
}

func largerFirst(a, b Change) int { return cmp.Compare(math.Abs(b.shift), math.Abs(a.shift)) }

// Fails says whether a verdict makes the comparison fail.
func (r *Result) Fails(v Verdict) bool {
	if r.By != "" { // A slower arm is a result, not a failure.
		return v == Failed
	}
	return v == Slower || v == Failed || v == Missing || v == Unclear && r.Strict
}

// Compares says whether there is anything to judge speed against.
func (r *Result) Compares() bool { return len(r.Old) > 0 || r.By != "" }

// AnyFails says whether any case fails the comparison.
func (r *Result) AnyFails() bool {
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
