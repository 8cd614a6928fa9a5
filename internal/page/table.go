package page

import (
	"cmp"
	"math"

	"epbench/internal/compare"
	"epbench/internal/figures"
)

// A table lists cases. Its columns depend on whether there is a baseline, and a past.
type table struct {
	Compared, Trends bool
	By               string
	Rows             []row
	// Rest says where the Omitted cases are.
	Rest    string
	Omitted int
}

type row struct {
	*compare.Case
	Word, Was, Is, Said, Rerun, About string
	Bar                               *bar
	Lines, ForwardPasses              []string
	Sparkline                         string
}

// A bar is a change and its interval, in a box 100 wide with no change at 50.
type bar struct{ At, From, To, ThresholdFrom, ThresholdWidth float64 }

func newTable(result *compare.Result, cases []*compare.Case, most int, past *history) table {
	t := table{Compared: result.Compares(), By: result.By, Omitted: max(0, len(cases)-most)}
	cases = cases[:len(cases)-t.Omitted]
	logOf := func(percent float64) float64 { return math.Log1p(max(percent, -99.9) / 100) }
	reach := max(4*math.Log1p(result.Threshold), 0.1)
	for _, c := range cases {
		if c.Percent != nil {
			reach = max(reach, 1.4*math.Abs(logOf(*c.Percent)))
		}
	}
	place := func(percent float64) float64 { return tenths(50 + 48*min(max(logOf(percent)/reach, -1), 1)) }
	for _, c := range cases {
		r := row{Case: c, Word: wordFor(c, t.Compared), Was: typeset(c.Value(c.Old)), Is: typeset(c.Value(c.New)),
			Said: cmp.Or(c.Remark(), figures.Trouble(c.After)), Rerun: figures.LastBad(c.After).Rerun, Sparkline: sparkline(past.levels(c))}
		r.Lines = partLines(c)
		r.About = figures.About(c.After)
		for _, pass := range figures.ForwardPasses(c.After) {
			r.ForwardPasses = append(r.ForwardPasses, typeset(pass.String()))
		}
		if c.Percent != nil {
			interval := cmp.Or(c.Interval, &[2]float64{*c.Percent, *c.Percent})
			from, to := place(-100*result.Threshold), place(100*result.Threshold)
			r.Bar = &bar{place(*c.Percent), place(interval[0]), place(interval[1]), from, tenths(to - from)}
		}
		t.Rows, t.Trends = append(t.Rows, r), t.Trends || r.Sparkline != ""
	}
	return t
}

// partLines start with the gravest, where a case has several parts.
func partLines(c *compare.Case) (lines []string) {
	for _, p := range c.Parts {
		if p.Percent != nil {
			lines = append(lines, string(p.Verdict)+": "+p.Explain())
		} else {
			lines = append(lines, p.Figure()+": "+typeset(p.Value(p.New)))
		}
	}
	return shortList(lines)
}
