package page

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

// mostNights is how far back a trend goes.
const mostNights = 90

// A history is the good records of each case, night by night.
type history struct {
	starts []time.Time
	byCase map[string][]nightRecords
}

// nightRecords are one night's records of one case.
type nightRecords struct {
	night   int
	records []*report.Record
}

func newHistory(nights [][]*report.Record) *history {
	h := &history{byCase: map[string][]nightRecords{}}
	for night, records := range nights {
		start, _ := figures.Span(records)
		h.starts = append(h.starts, start.UTC())
		for _, r := range good(records) {
			key := figures.Identity(r)
			visits := h.byCase[key]
			if visits == nil || visits[len(visits)-1].night != night {
				visits = append(visits, nightRecords{night: night})
			}
			last := &visits[len(visits)-1]
			last.records, h.byCase[key] = append(last.records, r), visits
		}
	}
	return h
}

// A level is where a case's figure stood on one night.
type level struct {
	night             int
	low, median, high float64
}

func (h *history) levels(c *compare.Case) (levels []level) {
	visits := h.byCase[figures.Key(c.Group.Settings)]
	for _, v := range visits[max(0, len(visits)-mostNights):] {
		var values []float64
		for _, r := range v.records {
			if value := c.FigureIn(r); plottable(value) {
				values = append(values, value)
			}
		}
		if values != nil {
			levels = append(levels, level{v.night, slices.Min(values), compare.Typical(values, false), slices.Max(values)})
		}
	}
	return levels
}

func trends(cases []*compare.Case, past *history, threshold float64) section {
	lasting := slices.DeleteFunc(slices.Clone(cases), func(c *compare.Case) bool { return len(past.levels(c)) < 2 })
	return fill(section{
		ID: "trends", Title: "Trends over nights",
		Lead: "Each night's figure, in the range of its repeats. A baseline is dashed, in the band of its threshold.",
	}, lasting, 6, 24, func(c *compare.Case) card { return past.trend(c, threshold) })
}

func (h *history) trend(c *compare.Case, threshold float64) card {
	levels := h.levels(c)
	first, last := levels[0].night, levels[len(levels)-1].night
	picture := chart{width: 340, height: 160, y: axis{spell: func(x float64) string { return roundNumber(x) + " " + c.Unit }}}
	if c.Unit == "us" {
		picture.y.spell = roundTime
	}
	if plottable(c.Old) {
		from, to, low, high := float64(first), float64(last), c.Old*max(0, 1-threshold), c.Old*(1+threshold)
		picture.lines = []line{
			{points: plotter.XYs{{X: from, Y: low}, {X: to, Y: low}, {X: to, Y: high}, {X: from, Y: high}}, color: grey, area: true, bare: true},
			{points: plotter.XYs{{X: from, Y: c.Old}, {X: to, Y: c.Old}}, color: grey, dashed: true},
		}
	}
	dates := "Jan 2"
	if h.starts[last].Sub(h.starts[first]) < 20*time.Hour {
		dates = "15:04"
	}
	medians, spread := line{color: palette[0]}, line{color: palette[0], area: true, bare: true}
	for _, l := range levels {
		x, start := float64(l.night), h.starts[l.night]
		medians.points = append(medians.points, plotter.XY{X: x, Y: l.median})
		spread.points = slices.Concat(plotter.XYs{{X: x, Y: l.low}}, spread.points, plotter.XYs{{X: x, Y: l.high}})
		picture.x.ticks = append(picture.x.ticks, plot.Tick{Value: x, Label: start.Format(dates)})
		picture.dots = append(picture.dots, dot{x, l.median, "c0 small", start.Format(stamp) + ": " + typeset(c.Value(l.median))})
	}
	out := cardOf(c)
	if last == len(h.starts)-1 {
		picture.dots[len(levels)-1].Class = "c0 " + string(out.Verdict)
	}
	picture.x.ticks, picture.lines = thin(picture.x.ticks, 5), append(picture.lines, spread, medians)
	out.Detail, out.Charts = c.Figure(), []drawing{picture.draw()}
	return out
}

// sparkline gives the points of a line in a box of 100 by 20. It spans at least
// 20%, so that calm looks calm.
func sparkline(levels []level) string {
	levels = levels[max(0, len(levels)-30):]
	if len(levels) < 2 {
		return ""
	}
	low, high := levels[0].median, levels[0].median
	for _, l := range levels {
		low, high = min(low, l.median), max(high, l.median)
	}
	middle, span := (low+high)/2, max(high-low, 0.2*low)
	var points strings.Builder
	for i, l := range levels {
		fmt.Fprintf(&points, "%d,%.0f ", 100*i/(len(levels)-1), 10-16*(l.median-middle)/span)
	}
	return points.String()
}
