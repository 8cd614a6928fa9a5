package compare

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"epbench/internal/figures"
	"epbench/report"
)

// A Case is the verdict on one configuration, world and hardware, with its evidence.
type Case struct {
	Verdict Verdict `json:"verdict"`
	Name    string  `json:"case"`
	// Arm and Against are the two values of the key, in a comparison by one key. Crossing is set if the
	// winner differs from the winner at the next smaller size that had one.
	Arm      string `json:"arm,omitempty"`
	Against  string `json:"against,omitempty"`
	Crossing string `json:"crossing,omitempty"`
	// Reason says in a sentence why the verdict is what it is.
	Reason string        `json:"reason"`
	Mode   string        `json:"mode"`
	Config report.Config `json:"config"`
	World  report.World  `json:"world"`
	// Labels are the user's, over all the new records.
	Labels map[string]string `json:"labels,omitempty"`
	// Change is that of the part that decided the verdict.
	Change
	// Parts are given where a case has several.
	Parts       []Part       `json:"parts,omitempty"`
	Differences []Difference `json:"differences"`
	Doubts      []Doubt      `json:"doubts,omitempty"`

	Group *figures.Case `json:"-"`
	// Before and After are its records on each side; those before are all good.
	Before, After []*report.Record `json:"-"`
	// asideBefore and asideAfter are degraded records that are left out because there are healthy ones.
	asideBefore, asideAfter []*report.Record
	metric                  Metric
}

func newCase(group *figures.Case, before, after []*report.Record) *Case {
	first := group.Records[0]
	c := &Case{Group: group, Name: group.Name, Mode: first.Mode, Config: first.Config, World: first.World}
	c.setBaseline(before)
	c.After, c.asideAfter = withoutContended(after)
	for _, r := range after {
		if r.Status != report.StatusFailed {
			c.Config, c.World = r.Config, r.World
		}
	}
	labels := figures.Values(after, func(r *report.Record) (labels []figures.Setting) {
		for key, value := range r.Labels {
			labels = append(labels, figures.Setting{Name: key, Value: value})
		}
		return labels
	})
	c.Labels = map[string]string{}
	for key, values := range labels {
		c.Labels[key] = strings.Join(values, ",")
	}
	return c
}

func (c *Case) setBaseline(records []*report.Record) {
	c.Before, c.asideBefore = withoutContended(good(records))
}

func good(records []*report.Record) []*report.Record {
	records, _ = figures.Split(records)
	return records
}

// withoutContended sets aside the records whose ranks lost their CPUs to other processes,
// unless there are no others to judge. One that failed or missed a limit still counts.
func withoutContended(records []*report.Record) (kept, aside []*report.Record) {
	for _, r := range records {
		if figures.Contended(r) && figures.Trouble([]*report.Record{r}) == "" {
			aside = append(aside, r)
		} else {
			kept = append(kept, r)
		}
	}
	if good(kept) == nil {
		return records, nil
	}
	return kept, aside
}

// riskShare is the share of the significance level that this test may spend. It is under 1 if a sweep has
// already tested the case and then measured more repeats.
func (c *Case) riskShare() float64 {
	share, last := 1.0, -1
	for _, r := range slices.Concat(c.After, c.asideAfter) {
		if r.RiskShare > 0 && r.RiskShare < 1 && r.Repeat > last {
			share = r.RiskShare
			last = r.Repeat
		}
	}
	return share
}

// A Part is the judgement of one operation, path or phase.
type Part struct {
	Verdict Verdict `json:"verdict"`
	Change
}

// gather sorts both sides' figures by part.
func (c *Case) gather(metric Metric) {
	after := good(c.After)
	if slices.ContainsFunc(slices.Concat(c.Before, after), metric.In) {
		c.metric = metric
	}
	index := map[string]int{}
	for side, records := range [][]*report.Record{c.Before, after} {
		for _, r := range records {
			for _, reading := range c.metric.read(r) {
				i, seen := index[reading.part]
				if !seen {
					i = len(c.Parts)
					index[reading.part] = i
					c.Parts = append(c.Parts, Part{Change: Change{Part: reading.part, Metric: reading.metric, Unit: reading.unit}})
				}
				into := &c.Parts[i].before
				if side == 1 {
					into = &c.Parts[i].after
				}
				into.logs = append(into.logs, math.Log(reading.value))
				into.records = append(into.records, r)
			}
		}
	}
}

// comparableParts counts the parts that both sides have.
func (c *Case) comparableParts() (n int) {
	for _, p := range c.Parts {
		if p.comparable() {
			n++
		}
	}
	return n
}

func (c *Case) decide() {
	slices.SortStableFunc(c.Parts, func(a, b Part) int {
		return cmp.Or(slices.Index(bySeverity, a.Verdict)-slices.Index(bySeverity, b.Verdict), largerFirst(a.Change, b.Change))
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
	case len(c.Before) == 0 && c.Arm != "":
		c.Verdict, c.Reason = New, "no other value was measured with all other settings equal"
	case len(c.Before) == 0:
		c.Verdict, c.Reason = New, "the baseline has no result for it"
	case len(c.Parts) == 0:
		c.Verdict, c.Reason = Failed, "its records hold no figure to judge"
	default:
		c.Reason = c.Parts[0].Explain()
	}
	if len(c.Parts) == 1 {
		c.Parts = nil
	}
}

// MissedLimit says that the new records did not fail, but missed a limit that was set for their run.
func (c *Case) MissedLimit() bool {
	return figures.Failure(c.After) == "" && figures.Trouble(c.After) != ""
}

// EachPart returns the parts, most severe verdict first, even if there is only one.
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
