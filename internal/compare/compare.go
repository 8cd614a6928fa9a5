// Package compare judges new records against a baseline. A red light must mean
// something: a case is slower only if its change is both large and more than its
// repeats' noise could explain, given how many cases had the chance to stray.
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
	// Tests is how many figures were tested, and so shared the risk of a false alarm.
	Tests int
	// Old and New are the records that were compared.
	Old, New []*report.Record
	// Earlier are records from before the new ones. They are not judged, and serve for trends.
	Earlier []*report.Record
	// leftOut counts cases of the baseline that could not serve as one.
	leftOut int
}

// A Case is the judgement of one configuration, world and hardware.
type Case struct {
	Verdict Verdict `json:"verdict"`
	Name    string  `json:"case"`
	// Reason says in a sentence why the verdict is what it is.
	Reason string        `json:"reason"`
	Mode   string        `json:"mode"`
	Config report.Config `json:"config"`
	World  report.World  `json:"world"`
	// Change is that of the part that decided the verdict.
	Change
	// Parts are given where a case has several.
	Parts       []Part       `json:"parts,omitempty"`
	Differences []Difference `json:"differences"`

	Group *figures.Case `json:"-"`
	// Before and After are its records on each side; those before are all good.
	Before, After []*report.Record `json:"-"`
	metric        Metric
}

// A Part is the judgement of one operation, path or phase.
type Part struct {
	Verdict Verdict `json:"verdict"`
	Change
}

// Judge compares two sets of records. Each record is one sample.
func Judge(before, after []*report.Record, options Options) *Result {
	result := &Result{Options: options, Old: before, New: after}
	result.match()
	for _, c := range result.Cases {
		c.gather(options.Metric)
		for _, p := range c.Parts {
			if len(p.before) > 0 && len(p.after) > 0 {
				result.Tests++
			}
		}
	}
	for _, c := range result.Cases {
		for i := range c.Parts {
			c.Parts[i].Verdict = c.Parts[i].judge(options.Threshold, risk/float64(max(result.Tests, 1)))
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

// gather sorts both sides' figures by part.
func (c *Case) gather(metric Metric) {
	after, _ := figures.Split(c.After)
	if slices.ContainsFunc(slices.Concat(c.Before, after), metric.In) {
		c.metric = metric
	}
	index := map[string]int{}
	for side, records := range [][]*report.Record{c.Before, after} {
		for _, r := range records {
			for _, reading := range c.metric.read(r) {
				i, seen := index[reading.part]
				if !seen {
					i, index[reading.part] = len(c.Parts), len(c.Parts)
					c.Parts = append(c.Parts, Part{Change: Change{Part: reading.part, Metric: reading.metric, Unit: reading.unit}})
				}
				samples := [...]*[]float64{&c.Parts[i].before, &c.Parts[i].after}[side]
				*samples = append(*samples, math.Log(reading.value))
			}
		}
	}
}

func (c *Case) decide() {
	slices.SortStableFunc(c.Parts, func(a, b Part) int {
		return cmp.Or(slices.Index(byGravity, a.Verdict)-slices.Index(byGravity, b.Verdict), largerFirst(a.Change, b.Change))
	})
	if len(c.Parts) > 0 {
		c.Verdict, c.Change = c.Parts[0].Verdict, c.Parts[0].Change
	}
	switch failure := figures.Failure(c.After); {
	case failure != "":
		c.Verdict, c.Reason = Failed, failure
	case len(c.After) == 0:
		c.Verdict, c.Reason = Missing, "it is in the baseline, and was not measured"
	case len(c.Before) == 0:
		c.Verdict, c.Reason = New, "the baseline has no result for it"
	case len(c.Parts) == 0:
		c.Verdict, c.Reason = Failed, "its records hold no figure to judge"
	default:
		c.Reason = c.Parts[0].Explain()
	}
	c.Differences = differences(c.Before, c.After)
	if len(c.Parts) == 1 {
		c.Parts = nil
	}
}

// EachPart gives the parts, the gravest first, even if there is only one.
func (c *Case) EachPart() []Part {
	if c.Parts == nil && c.Metric != "" {
		return []Part{{c.Verdict, c.Change}}
	}
	return c.Parts
}

// FigureIn reads from any record of the case the figure that decided it, or 0.
func (c *Case) FigureIn(r *report.Record) float64 {
	for _, reading := range c.metric.read(r) {
		if reading.part == c.Part {
			return reading.value
		}
	}
	return 0
}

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
