package page

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/lists"
)

// mostPoints on a curve keeps a sweep of every token count to a small picture.
const mostPoints = 48

func scaling(points []point) section {
	curves, along := byTokens.curves(points)
	return byTokens.section(section{
		ID: "scaling", Title: "Latency and bandwidth",
		Lead: "The median step against tokens on each rank, with a line for whatever else was varied. Bandwidth counts logical bytes.",
	}, curves, along)
}

func scalingWithRanks(points []point) section {
	curves, along := byRanks.curves(points)
	// A job that got another transport, or ran degraded, has a curve to itself, which is drawn even if it is one point.
	except := append([]string{"ranks", "degraded"}, compare.SizeSettings...)
	workload := func(p point) string { return figures.Key(p.Settings, except...) }
	hasSeveralSizes := map[string]bool{}
	for _, alike := range lists.GroupBy(slices.Concat(curves...), workload) {
		hasSeveralSizes[workload(alike[0])] = slices.ContainsFunc(alike, func(p point) bool { return p.at("ranks") != alike[0].at("ranks") })
	}
	return byRanks.section(section{
		ID: "sizes", Title: "Time against ranks", Lead: "The median step, for the cases that were measured on jobs of several sizes.",
	}, slices.DeleteFunc(curves, func(c curve) bool { return !hasSeveralSizes[workload(c[0])] }), along)
}

func (s scale) section(head section, curves []curve, along []string) section {
	if len(curves) == 0 {
		return head
	}
	telling := append(varying(curves, along), "mode", "tokens", "hidden", "topk", "experts", "dtype", "transport", "ranks")
	return fill(head, families(curves, along), 2, 12, func(family []curve) card {
		inLegend := varying(family, along)
		if len(inLegend) == 0 {
			inLegend = []string{"transport", "degraded"}
		}
		inTitle := slices.DeleteFunc(slices.Clone(telling), func(name string) bool {
			return slices.Contains(inLegend, name) || slices.Contains(along, name)
		})
		return s.card(figures.Spell(family[0][0].Settings, inTitle), family, inLegend)
	})
}

// legendOf names a curve by some of its settings, as "nixl (UCX), engine=builtin".
func legendOf(c curve, names []string) string {
	var words []string
	for _, s := range c[0].Settings {
		switch {
		case !slices.Contains(names, s.Name):
		case s.Name == "transport" && c[0].Setting("nixl_backend") != "":
			words = append(words, s.Value+" ("+c[0].Setting("nixl_backend")+")")
		case s.Name == "transport":
			words = append(words, s.Value)
		case s.Name == "nixl_backend" && slices.Contains(names, "transport"):
		case s.Name == "degraded" || s.Name == "emulated":
			if s.Value != "" {
				words = append(words, s.Name)
			}
		default:
			words = append(words, s.Name+"="+s.Shown())
		}
	}
	return cmp.Or(strings.Join(words, ", "), c[0].Setting("transport"))
}

func (s scale) card(title string, family []curve, inLegend []string) card {
	slices.SortStableFunc(family, func(a, b curve) int {
		x, y := legendOf(a, inLegend), legendOf(b, inLegend)
		return cmp.Compare(padNumbers(x), padNumbers(y))
	})
	points := slices.Concat(family...)
	x := axis{label: s.setting, logarithmic: true}
	for _, p := range points {
		x.ticks = append(x.ticks, plot.Tick{Value: p.at(s.setting), Label: roundNumber(p.at(s.setting))})
	}
	slices.SortFunc(x.ticks, func(a, b plot.Tick) int { return cmp.Compare(a.Value, b.Value) })
	x.ticks = slices.Compact(x.ticks)
	if len(x.ticks) > 13 {
		x.ticks, x.spell = nil, roundNumber
	}
	latency := chart{title: "Latency", width: 520, height: 250, x: x, y: axis{logarithmic: true, spell: roundTime}}
	bandwidth := chart{title: "GB/s for each rank", width: 520, height: 250, x: x, y: axis{fromZero: true, spell: roundNumber}}
	out := card{Title: title}
	for colour, c := range family {
		name := legendOf(c, inLegend)
		out.Legend = append(out.Legend, key{"c" + strconv.Itoa(colour), name})
		s.addCurve(&latency, c, name, colour, stepTime, spellTime)
		s.addCurve(&bandwidth, c, name, colour, stepBandwidth, func(x float64) string { return figures.Number(x) + " GB/s" })
	}
	if slices.ContainsFunc(points, func(p point) bool { return p.before != nil }) {
		out.Legend = append(out.Legend, key{"dashed", "baseline"})
	}
	if slices.ContainsFunc(points, func(p point) bool { return p.verdict == compare.Slower }) {
		out.Legend = append(out.Legend, key{"ringed", "slower"})
	}
	for _, c := range []chart{latency, bandwidth} {
		if c.dots != nil {
			out.Charts = append(out.Charts, c.draw())
		}
	}
	return out
}

var number = regexp.MustCompile(`\d+`)

// padNumbers makes text sort so that 8 comes before 16.
func padNumbers(text string) string {
	return number.ReplaceAllStringFunc(text, func(digits string) string { return fmt.Sprintf("%012s", digits) })
}

func (s scale) addCurve(to *chart, c curve, name string, colour int, read measure, spell func(float64) string) {
	now, before := line{color: palette[colour]}, line{color: faded(palette[colour], 0.75), dashed: true}
	for _, p := range thin(c, mostPoints) {
		x, y := p.at(s.setting), typical(p.after, false, read)
		if !plottable(y) {
			continue
		}
		tip := fmt.Sprintf("%s, %s: %s", name, lists.Count(int(x), s.unit), spell(y))
		if was := typical(p.before, true, read); plottable(was) {
			before.points = append(before.points, plotter.XY{X: x, Y: was})
			tip += ", baseline " + spell(was)
		}
		now.points = append(now.points, plotter.XY{X: x, Y: y})
		to.dots = append(to.dots, dot{x, y, fmt.Sprintf("c%d %s", colour, p.verdict), tip})
	}
	for _, l := range []line{before, now} {
		if l.points != nil {
			to.lines = append(to.lines, l)
		}
	}
}
