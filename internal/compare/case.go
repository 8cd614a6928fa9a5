package compare

import (
	"cmp"
	"math"
	"slices"

	"epbench/internal/figures"
	"epbench/report"
)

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

// comparable counts the parts that both sides have.
func (c *Case) comparable() (n int) {
	for _, p := range c.Parts {
		if p.before != nil && p.after != nil {
			n++
		}
	}
	return n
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
	case c.MissedLimit() && c.Verdict != Slower:
		c.Verdict, c.Reason = Failed, figures.Trouble(c.After)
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

// MissedLimit says that the new records are sound, but for a limit that was set when they were measured.
func (c *Case) MissedLimit() bool {
	return figures.Failure(c.After) == "" && figures.Trouble(c.After) != ""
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
