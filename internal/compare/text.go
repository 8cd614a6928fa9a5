package compare

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// Figure names what was judged, as "step_us.p50" or "0->1 mlx5_0 4K latency_us.p50".
func (c Change) Figure() string {
	if c.Part == figures.Step || strings.Contains(c.Metric, c.Part) {
		return c.Metric
	}
	return c.Part + " " + c.Metric
}

// Explain says in a sentence how a part came by its verdict.
func (p Part) Explain() string {
	switch p.Verdict {
	case Missing:
		return p.Figure() + " is in the baseline, and was not measured"
	case New:
		return "the baseline has no " + p.Figure()
	}
	text := fmt.Sprintf("%s went from %s to %s, %s", p.Figure(), p.Value(p.Old), p.Value(p.New), p.Signed())
	if p.ThresholdOnly {
		return text + "; with one record on each side, the threshold alone decides"
	}
	evidence := p.Samples() + " records"
	if p.Pairs > 0 {
		evidence = lists.Count(p.Pairs, "pair")
	}
	text += fmt.Sprintf(" (%s, from %s)", p.Range(), evidence)
	if p.Verdict == Unclear {
		text += "; " + p.advice()
	}
	return text
}

func (c Change) advice() string {
	if c.RepeatsNeeded >= config.MaxRepeat {
		return "no number of repeats is likely to settle it, as the change is too near the threshold or the drift between nights"
	}
	return fmt.Sprintf("about %d repeats on each side would settle it", c.RepeatsNeeded)
}

// Remark is the explanation to print beside the case's figures, if they need one.
func (c *Case) Remark() string {
	switch c.Verdict {
	case Failed, Missing:
		return c.Reason
	case Unclear:
		return c.advice()
	}
	return ""
}

// Summary counts the verdicts, as "1 slower, 99 same".
func (r *Result) Summary() string {
	var counts []string
	for _, v := range Verdicts {
		if n := r.Count(v); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, v))
		}
	}
	return strings.Join(counts, ", ")
}

// Headline is the verdict on the whole.
func (r *Result) Headline() string {
	word := "PASS"
	switch {
	case r.AnyFails():
		word = "FAIL"
	case r.By != "":
		word = "by " + r.By
	case r.Count(Unclear) > 0:
		word = "UNCLEAR"
	}
	return fmt.Sprintf("%s: %s of %s", word, r.Summary(), lists.Count(len(r.Cases), "case"))
}

// Notes say how the verdicts were reached, and what weakens them.
func (r *Result) Notes() (notes []string) {
	var untested, singleBaseline, unpaired, again, otherMetric int
	for _, c := range r.Cases {
		switch {
		case c.Percent == nil:
			continue
		case c.ThresholdOnly:
			untested++
		case c.OldSamples == 1:
			singleBaseline++
		case r.By != "" && c.Pairs == 0:
			unpaired++
		case c.riskShare() < 1:
			again++
		}
		if c.metric != r.Metric {
			otherMetric++
		}
	}
	if slices.ContainsFunc(r.Cases, func(c *Case) bool { return c.P != nil }) {
		allowed := lists.Count(r.compared, "case")
		method := "moderated t-test on pairs"
		if r.By == "" {
			method = "moderated t-test on trimmed means, and Moses's rank interval"
			if r.nights > 1 {
				allowed += fmt.Sprintf(" and the drift over %d nights", r.nights)
			}
		}
		notes = append(notes, fmt.Sprintf("slower means worse by over %.4g%% and significant (%s, allowing for %s); "+
			"the intervals are 95%% simultaneous confidence intervals", 100*r.Threshold, method, allowed))
	}
	if slices.ContainsFunc(r.Cases, func(c *Case) bool { return c.Pairs > 0 }) {
		notes = append(notes, "new is old plus the paired change, so it can differ from that arm's own figure in the charts")
	}
	if warning := r.SelfWarning(); warning != "" {
		notes = append(notes, warning)
	}
	note := func(cases int, text string) {
		if cases > 0 {
			notes = append(notes, fmt.Sprintf("in %s %s", lists.Count(cases, "case"), text))
		}
	}
	note(untested, fmt.Sprintf("there is one record on each side, so the threshold alone (%.4g%%) decides and noise can look like a change; measure with --repeat=6", 100*r.Threshold))
	note(singleBaseline, "the baseline is a single record, so its noise is unknown; a change counts if all new records are past the threshold")
	note(unpaired, "too few records can be paired by run and repeat, so the test is unpaired")
	note(again, "the sweep measured more repeats to settle the verdict, which the test allows for")
	note(otherMetric, "the records do not have the --metric, so their medians are compared instead")
	note(r.leftOut, "the baseline holds only failures, or degraded records beside healthy ones; those are left out")
	if first, last := figures.Span(r.New); r.By == "" && last.Sub(first) > figures.LongestNight {
		notes = append(notes, fmt.Sprintf("the new records run from %s to %s and are judged together, which can hide a change in the last of them",
			first.Format(time.DateOnly), last.Format(time.DateOnly)))
	}
	return notes
}

// SelfWarning is empty unless records are judged against themselves.
func (r *Result) SelfWarning() string {
	if r.OnBothSides == 0 {
		return ""
	}
	return fmt.Sprintf("%d of the %s are in the baseline too, and so are judged against themselves, which hides any change",
		r.OnBothSides, lists.Count(len(r.New), "new record"))
}

// Sides says what was compared with what.
func (r *Result) Sides() string {
	if r.By != "" {
		return fmt.Sprintf("%s; new is each value of %s, and old the first that was measured", Describe(r.New), r.By)
	}
	return "baseline: " + Describe(r.Old) + "; new: " + Describe(r.New)
}

// Describe says what one side is, as "600 records of 2026-03-01".
func Describe(records []*report.Record) string {
	if len(records) == 0 {
		return "no records"
	}
	first, last := figures.Span(records)
	from, to := first.Format(time.DateOnly), last.Format(time.DateOnly)
	if from != to {
		from += " to " + to
	}
	return lists.Count(len(records), "record") + " of " + from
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
	low, high := c.Interval[0], c.Interval[1]
	// A few noisy repeats can give an upper bound too large to mean anything.
	if high > 1e6 {
		return signed(low) + " to any"
	}
	return signed(low) + " to " + signed(high)
}

// Samples spells how many each side had, as "6+6".
func (c Change) Samples() string { return fmt.Sprintf("%d+%d", c.OldSamples, c.NewSamples) }

func signed(percent float64) string {
	if percent >= 1000 {
		return fmt.Sprintf("%+.0f%%", percent)
	}
	return fmt.Sprintf("%+.1f%%", percent)
}
