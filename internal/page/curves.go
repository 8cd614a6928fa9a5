package page

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// This file decides which cases form a curve, and which curves share a chart.

// A point is a case of dispatch and combine, as a chart shows it.
type point struct {
	*figures.Case
	before, after []*report.Record
	verdict       compare.Verdict
}

func (p point) at(setting string) float64 {
	x, _ := strconv.ParseFloat(p.Setting(setting), 64)
	return x
}

// pointsOf gives a point for each case, or for each arm where the comparison is by a key.
func pointsOf(result *compare.Result, cases []*compare.Case) (points []point) {
	for _, a := range result.Arms {
		group := *a.Case
		if !slices.ContainsFunc(group.Settings, func(s figures.Setting) bool { return s.Name == a.Key }) {
			group.Settings = append(slices.Clip(group.Settings), figures.Setting{Name: a.Key, Value: a.Value})
		}
		points = append(points, point{Case: &group, after: a.Judged()})
	}
	if result.By == "" {
		for _, c := range cases {
			points = append(points, point{c.Group, c.Before, c.After, cardOf(c).Verdict})
		}
	}
	return slices.DeleteFunc(points, func(p point) bool { return !plottable(typical(p.after, false, stepTime)) })
}

// A measure reads one figure of a step.
type measure func(figures.Part) float64

func stepTime(p figures.Part) float64      { return p.Micros.P50 }
func stepTail(p figures.Part) float64      { return p.Micros.P99 }
func stepBandwidth(p figures.Part) float64 { return p.GBPerSecond }

// typical sums records up as the verdicts do, so that a figure is the same wherever the page shows it.
func typical(records []*report.Record, isBaseline bool, read measure) float64 {
	var values []float64
	for _, r := range good(records) {
		if parts := figures.Parts(r); len(parts) > 0 && parts[0].Name == figures.Step {
			values = append(values, read(parts[0]))
		}
	}
	return compare.Typical(values, isBaseline)
}

// A scale is a setting that charts can have along their x axis.
type scale struct {
	setting, unit string
	// dependents are settings that usually change along with it, and then do not break a curve.
	dependents []string
}

var (
	byTokens = scale{"tokens", "token", []string{"iters", "warmup"}}
	byRanks  = scale{"ranks", "rank", []string{"nodes", "experts"}}
)

// A curve is the points that differ only along a scale, in order.
type curve []point

func (s scale) curves(points []point) (curves []curve, along []string) {
	points = slices.DeleteFunc(slices.Clone(points), func(p point) bool { return p.at(s.setting) < 1 })
	along = []string{s.setting}
	for _, dependent := range s.dependents {
		// A dependent setting was varied on its own if two points differ in nothing else.
		except := append(slices.Clone(along[1:]), dependent)
		if len(lists.GroupBy(points, func(p point) string { return figures.Key(p.Settings, except...) })) == len(points) {
			along = append(along, dependent)
		}
	}
	for _, members := range lists.GroupBy(points, func(p point) string { return figures.Key(p.Settings, along...) }) {
		slices.SortStableFunc(members, func(a, b point) int { return cmp.Compare(a.at(s.setting), b.at(s.setting)) })
		curves = append(curves, members)
	}
	return curves, along
}

// varying names the settings that tell curves apart.
func varying(curves []curve, along []string) []string {
	var heads []*figures.Case
	for _, c := range curves {
		heads = append(heads, c[0].Case)
	}
	return slices.DeleteFunc(figures.Varying(heads), func(name string) bool { return slices.Contains(along, name) })
}

// families puts as many curves on one chart as it has colours for. Modes never share a chart. Where
// there are too many curves, they are parted by shape first, and last by how the step was carried out.
func families(curves []curve, along []string) (all [][]curve) {
	names := varying(curves, along)
	if len(curves) <= len(palette) && !slices.Contains(names, "mode") {
		return [][]curve{curves}
	}
	if len(names) <= 1 && !slices.Contains(names, "mode") {
		return slices.Collect(slices.Chunk(curves, len(palette)))
	}
	urgency := func(name string) int {
		if strings.HasPrefix(name, config.EnvPrefix) || slices.Contains([]string{"engine", "transport", "protocol", "nixl_backend", "degraded"}, name) {
			return -2
		}
		return slices.Index([]string{"tokens", "ranks", "experts", "topk", "hidden", "mode"}, name)
	}
	parting := slices.MaxFunc(names, func(a, b string) int { return urgency(a) - urgency(b) })
	for _, part := range lists.GroupBy(curves, func(c curve) string { return c[0].Setting(parting) }) {
		all = append(all, families(part, along)...)
	}
	return all
}
