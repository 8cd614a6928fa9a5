package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/plotter"

	"epbench/internal/compare"
	"epbench/internal/quantile"
	"epbench/report"
)

func distributions(cases []*compare.Case) section {
	sampled := slices.DeleteFunc(slices.Clone(cases), func(c *compare.Case) bool {
		return !slices.ContainsFunc(good(c.After), func(r *report.Record) bool { return slices.ContainsFunc(r.EvenSamples(), plottable) })
	})
	return fill(section{
		ID: "distributions", Title: "Latency distributions",
		Lead: "How the steps' times spread, over all of a case's repeats. The slowest 1% lies off the right.",
	}, sampled, 3, 18, histogram)
}

// samplesOf is sorted, and drawn from a bounded number of records.
func samplesOf(records []*report.Record) (samples []float64) {
	sampled := slices.DeleteFunc(good(records), func(r *report.Record) bool { return !slices.ContainsFunc(r.EvenSamples(), plottable) })
	for _, r := range thin(sampled, 50) {
		samples = append(samples, r.EvenSamples()...)
	}
	slices.Sort(samples)
	return slices.DeleteFunc(samples, func(x float64) bool { return !plottable(x) })
}

func histogram(c *compare.Case) card {
	now, before := samplesOf(c.After), samplesOf(c.Before)
	low, high := now[0], quantile.OfSorted(now, 0.99)
	if before != nil {
		low, high = min(low, before[0]), max(high, quantile.OfSorted(before, 0.99))
	}
	low, high = low/1.01, high*1.01
	picture := chart{width: 340, height: 150, x: axis{logarithmic: true, spell: roundTime}, y: axis{fromZero: true, hidden: true}}
	out := cardOf(c)
	add := func(samples []float64, records []*report.Record, class, name string, l line) {
		l.points, l.area = outline(samples, low, high), true
		picture.lines = append(picture.lines, l)
		isBaseline := class == "grey"
		median, tail := typical(records, isBaseline, stepTime), typical(records, isBaseline, stepTail)
		out.Legend = append(out.Legend, key{class, fmt.Sprintf("%sp50 %s, p99 %s", name, spellTime(median), spellTime(tail))})
	}
	if before != nil {
		add(before, c.Before, "grey", cmp.Or(c.Against, "baseline")+": ", line{color: grey})
		add(now, c.After, "c0", cmp.Or(c.Arm, "new")+": ", line{color: palette[0]})
	} else {
		add(now, c.After, "c0", "", line{color: palette[0]})
	}
	out.Charts = []drawing{picture.draw()}
	return out
}

// outline goes round bars of equal width on a logarithmic axis, each as high as its share of the samples.
func outline(samples []float64, low, high float64) plotter.XYs {
	const bars = 48
	points := plotter.XYs{{X: low}}
	for bar := range bars {
		from, to := low*math.Pow(high/low, float64(bar)/bars), low*math.Pow(high/low, float64(bar+1)/bars)
		first, _ := slices.BinarySearch(samples, from)
		last, _ := slices.BinarySearch(samples, to)
		share := float64(last-first) / float64(len(samples))
		points = append(points, plotter.XY{X: from, Y: share}, plotter.XY{X: to, Y: share})
	}
	return append(points, plotter.XY{X: high})
}
