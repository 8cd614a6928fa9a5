package page

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/plot/plotter"

	"epbench/internal/compare"
	"epbench/report"
)

// A course is the record of a case whose steps are drawn in order.
type course struct {
	*compare.Case
	record *report.Record
}

// stepsOverTime draws each case's most unstable record, or else its last. Cases with stalls come first.
func stepsOverTime(cases []*compare.Case) section {
	const fewestSamples = 10
	var courses []course
	for _, c := range cases {
		records := slices.DeleteFunc(good(c.After), func(r *report.Record) bool {
			return len(r.Samples) < fewestSamples || !plottable(slices.Min(r.Samples)) || !plottable(slices.Max(r.Samples))
		})
		if len(records) > 0 {
			slices.Reverse(records)
			courses = append(courses, course{c, slices.MaxFunc(records, byStalledShare)})
		}
	}
	slices.SortStableFunc(courses, func(a, b course) int { return byStalledShare(b.record, a.record) })
	return fill(section{
		ID: "steps", Title: "Step time over the run",
		Lead: "Each step's slowest rank, in one record of a case. A long run is thinned, and keeps its stalls.",
	}, courses, 3, 12, course.draw)
}

func byStalledShare(a, b *report.Record) int {
	none := &report.Unstable{}
	return cmp.Compare(cmp.Or(a.Unstable, none).Share, cmp.Or(b.Unstable, none).Share)
}

func (c course) draw() card {
	r := c.record
	// A sample that was kept for being slow is drawn beside the even sample that follows it.
	even := max(1, len(r.EvenSamples()))
	stride := float64(max(r.Config.Iters, even)) / float64(even)
	var points plotter.XYs
	var step float64
	for i, micros := range r.Samples {
		points = append(points, plotter.XY{X: step, Y: micros})
		if !slices.Contains(r.WorstSamples, i) {
			step += stride
		}
	}
	slowest := points[slices.Index(r.Samples, slices.Max(r.Samples))]
	picture := chart{
		width: 340, height: 150, x: axis{label: "step", spell: stepNumber}, y: axis{logarithmic: true, spell: roundTime},
		lines: []line{{points: points, color: palette[0], thin: true}},
		dots:  []dot{{slowest.X, slowest.Y, "c0", fmt.Sprintf("the slowest step took %s", spellTime(slowest.Y))}},
	}
	out := cardOf(c.Case)
	out.Charts = []drawing{picture.draw()}
	out.Caption = typeset(cmp.Or(r.StallSentence(), r.LimitSentence()))
	return out
}

func stepNumber(step float64) string {
	if step >= 1e4 {
		return roundNumber(step/1e3) + "k"
	}
	return roundNumber(step)
}
