package compare

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"epbench/internal/figures"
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
		return text + "; with one record a side, the threshold alone decides"
	}
	text += fmt.Sprintf(" (%s, from %s records)", p.Range(), p.Samples())
	if p.Verdict == Unclear {
		text += "; " + p.remedy()
	}
	return text
}

func (c Change) remedy() string {
	return fmt.Sprintf("about %d repeats a side would settle it", c.RepeatsNeeded)
}

// Remark is what a row of the case's figures leaves unsaid, if anything.
func (c *Case) Remark() string {
	switch c.Verdict {
	case Failed, Missing:
		return c.Reason
	case Unclear:
		return c.remedy()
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
	if r.Red() {
		word = "FAIL"
	}
	return fmt.Sprintf("%s: %s of %s", word, r.Summary(), figures.Count(len(r.Cases), "case"))
}

// Notes say how the verdicts were reached, and what weakens them.
func (r *Result) Notes() (notes []string) {
	var untested, lopsided, otherMetric int
	for _, c := range r.Cases {
		switch {
		case c.Percent == nil:
			continue
		case c.ThresholdOnly:
			untested++
		case c.OldSamples == 1 || c.NewSamples == 1:
			lopsided++
		}
		if c.metric != r.Metric {
			otherMetric++
		}
	}
	if slices.ContainsFunc(r.Cases, func(c *Case) bool { return c.P != nil }) {
		notes = append(notes, fmt.Sprintf("slower means worse by over %.4g%% and significant over the repeats (Welch's test on logarithms, allowing for %s); "+
			"the intervals all hold together 19 times in 20", 100*r.Threshold, figures.Count(r.compared, "case")))
	}
	note := func(cases int, text string) {
		if cases > 0 {
			notes = append(notes, fmt.Sprintf("in %s %s", figures.Count(cases, "case"), text))
		}
	}
	note(untested, fmt.Sprintf("there is one record a side, so the threshold alone (%.4g%%) decides and noise can pass for a change; measure with --repeat=6", 100*r.Threshold))
	note(lopsided, "one side has a single record, which is taken to be as noisy as the other side's")
	note(otherMetric, "the records lack the figure of --metric, so their medians are judged")
	note(r.leftOut, "the baseline holds only failures, or degraded records beside healthy ones; those are left out")
	if first, last := figures.Span(r.New); last.Sub(first) > figures.LongestNight {
		notes = append(notes, fmt.Sprintf("the new records run from %s to %s and are judged together, which can hide a change in the last of them",
			first.Format(time.DateOnly), last.Format(time.DateOnly)))
	}
	return notes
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
	return figures.Count(len(records), "record") + " of " + from
}
