package page

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

// alongCurves are the settings that differ inside a family: what makes a point, and what a line.
var alongCurves = []string{"tokens", "transport", "nixl_backend", "degraded"}

// mostPoints on a curve keeps a sweep of every token count to a small picture.
const mostPoints = 48

func scaling(cases []*compare.Case) section {
	var families [][]*compare.Case
	var heads []*figures.Case
	var transports []string
	index := map[string]int{}
	for _, c := range cases {
		if _, isStep := stepOf(c.After); !isStep || c.Config.Tokens < 1 {
			continue
		}
		key := figures.Key(c.Group.Settings, alongCurves...)
		if _, seen := index[key]; !seen {
			index[key], families, heads = len(families), append(families, nil), append(heads, c.Group)
		}
		families[index[key]], transports = append(families[index[key]], c), append(transports, transportOf(c))
	}
	slices.Sort(transports)
	transports = slices.Compact(transports)
	named := slices.DeleteFunc(append(figures.Varying(heads), "mode", "hidden", "topk", "experts", "dtype", "ranks"),
		func(name string) bool { return slices.Contains(alongCurves, name) })
	return fill(section{
		ID: "scaling", Title: "Latency and bandwidth",
		Lead: "The median step against tokens on each rank, for each transport. Bandwidth counts logical bytes.",
	}, families, 2, 12, func(family []*compare.Case) card {
		return curves(figures.Spell(family[0].Group.Settings, named), family, transports)
	})
}

func transportOf(c *compare.Case) string {
	name := c.Config.Transport
	if backend := c.Group.Setting("nixl_backend"); backend != "" {
		name += " (" + backend + ")"
	}
	if c.Group.Setting("degraded") != "" {
		name += ", degraded"
	}
	return name
}

func stepOf(records []*report.Record) (figures.Part, bool) {
	parts := figures.Typical(records)
	if len(parts) == 0 || parts[0].Name != figures.Step {
		return figures.Part{}, false
	}
	return parts[0], plottable(parts[0].Micros.P50)
}

// curves gives a transport its colour by its place among all of the page's.
func curves(title string, family []*compare.Case, transports []string) card {
	slices.SortStableFunc(family, func(a, b *compare.Case) int { return cmp.Compare(a.Config.Tokens, b.Config.Tokens) })
	tokens := axis{label: "tokens", logarithmic: true}
	for _, c := range family {
		tokens.ticks = append(tokens.ticks, plot.Tick{Value: float64(c.Config.Tokens), Label: strconv.Itoa(c.Config.Tokens)})
	}
	if tokens.ticks = slices.Compact(tokens.ticks); len(tokens.ticks) > 13 {
		tokens.ticks, tokens.spell = nil, roundNumber
	}
	latency := chart{title: "Latency", width: 520, height: 250, x: tokens, y: axis{logarithmic: true, spell: roundTime}}
	bandwidth := chart{title: "GB/s for each rank", width: 520, height: 250, x: tokens, y: axis{fromZero: true, spell: roundNumber}}
	out := card{Title: title}
	for i, transport := range transports {
		cases := slices.DeleteFunc(slices.Clone(family), func(c *compare.Case) bool { return transportOf(c) != transport })
		if len(cases) == 0 {
			continue
		}
		colour := i % len(palette)
		out.Legend = append(out.Legend, key{"c" + strconv.Itoa(colour), transport})
		latency.addCurve(cases, colour, func(p figures.Part) (float64, string) { return p.Micros.P50, spellTime(p.Micros.P50) })
		bandwidth.addCurve(cases, colour, func(p figures.Part) (float64, string) { return p.GBPerSecond, figures.Number(p.GBPerSecond) + " GB/s" })
	}
	if slices.ContainsFunc(family, func(c *compare.Case) bool { return c.Before != nil }) {
		out.Legend = append(out.Legend, key{"dashed", "baseline"})
	}
	if slices.ContainsFunc(family, func(c *compare.Case) bool { return c.Verdict == compare.Slower }) {
		out.Legend = append(out.Legend, key{"ringed", "slower"})
	}
	for _, c := range []chart{latency, bandwidth} {
		if c.dots != nil {
			out.Charts = append(out.Charts, c.draw())
		}
	}
	return out
}

func (c *chart) addCurve(cases []*compare.Case, colour int, figure func(figures.Part) (float64, string)) {
	now, before := line{color: palette[colour]}, line{color: faded(palette[colour], 0.75), dashed: true}
	for _, k := range thin(cases, mostPoints) {
		x := float64(k.Config.Tokens)
		step, _ := stepOf(k.After)
		y, text := figure(step)
		if !plottable(y) {
			continue
		}
		if step, known := stepOf(k.Before); known {
			if was, wasText := figure(step); plottable(was) {
				before.points, text = append(before.points, plotter.XY{X: x, Y: was}), text+", baseline "+wasText
			}
		}
		now.points = append(now.points, plotter.XY{X: x, Y: y})
		c.dots = append(c.dots, dot{x, y, fmt.Sprintf("c%d %s", colour, cardOf(k).Verdict), fmt.Sprintf("%s, %s: %s", transportOf(k), figures.Count(k.Config.Tokens, "token"), text)})
	}
	for _, l := range []line{before, now} {
		if l.points != nil {
			c.lines = append(c.lines, l)
		}
	}
}
