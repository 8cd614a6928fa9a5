package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"epbench/internal/lists"
)

const pairsMode = "pairs"

// A pathMetric is one figure of a path, at the size that shows it best.
type pathMetric struct {
	title string
	size  func([]int64) int64
	value func(*Path) float64
	worse func(a, b float64) int // positive if a is
}

var (
	latencyMetric   = pathMetric{"latency in us", slices.Min[[]int64], func(p *Path) float64 { return p.LatencyMicros.P50 }, cmp.Compare[float64]}
	bandwidthMetric = pathMetric{"bandwidth in Gbit/s", slices.Max[[]int64], func(p *Path) float64 { return p.GbitPerSecond },
		func(a, b float64) int { return cmp.Compare(b, a) }}
)

// paths are those that the pathMetric reads, from best to worst.
func (m pathMetric) paths(r *Record) (paths []*Path) {
	if len(r.Config.Sizes) == 0 {
		return nil
	}
	size := m.size(r.Config.Sizes)
	for i := range r.Paths {
		if p := &r.Paths[i]; p.Size == size && p.LatencyMicros != nil {
			paths = append(paths, p)
		}
	}
	slices.SortStableFunc(paths, func(a, b *Path) int { return m.worse(m.value(a), m.value(b)) })
	return paths
}

// cell shows the path that is this share of the way from best to worst.
func (m pathMetric) cell(share float64) func(*Record) any {
	return func(r *Record) any {
		paths := m.paths(r)
		if paths == nil {
			return "-"
		}
		return figure(func(*Record) float64 { return m.value(paths[int(share*float64(len(paths)-1))]) })(r)
	}
}

var pairsColumns = []column{
	caseColumns[0], caseColumns[len(caseColumns)-1],
	{"", "paths", 8, func(r *Record) any { return len(r.Paths) }},
	{"latency", "median us", 11, latencyMetric.cell(0.5)},
	{"", "worst us", 10, latencyMetric.cell(1)},
	{"bandwidth", "median Gbit/s", 15, bandwidthMetric.cell(0.5)},
	{"", "worst Gbit/s", 14, bandwidthMetric.cell(1)},
}

// pairsLines follow the row: a matrix for each pathMetric, and the outliers.
func pairsLines(r *Record) (lines []string) {
	if r.Mode != pairsMode {
		return nil
	}
	if r.Config.Window > 1 {
		lines = []string{fmt.Sprintf("bandwidth is with %d messages in flight, and latency with one", r.Config.Window)}
	}
	if r.Status == StatusOK {
		lines = slices.Concat(lines, latencyMetric.matrix(r), bandwidthMetric.matrix(r))
	}
	return append(lines, outlierLines(r)...)
}

// matrix folds ranks together until it fits a terminal.
func (m pathMetric) matrix(r *Record) []string {
	const mostCells = 16
	paths := m.paths(r)
	if paths == nil {
		return nil
	}
	per := (r.World.Ranks + mostCells - 1) / mostCells
	cells := (r.World.Ranks + per - 1) / per
	var worst [mostCells][mostCells]*Path
	for _, p := range paths {
		// An outlier is never hidden behind a slower path of another kind.
		if cell := &worst[p.From/per][p.To/per]; *cell == nil || p.Outlier != "" || (*cell).Outlier == "" {
			*cell = p
		}
	}
	title := fmt.Sprintf("%s at %s, from the row's rank to the column's; * marks an outlier", m.title, spellSize(paths[0].Size))
	if per > 1 {
		title += fmt.Sprintf("; a cell is the worst of %d by %d ranks", per, per)
	}
	rows := make([]string, 1+cells)
	rows[0] = fmt.Sprintf("%5s", "")
	for from := range cells {
		rows[0] += fmt.Sprintf(" %5d ", from*per)
		rows[1+from] = fmt.Sprintf("%5d", from*per)
		for _, p := range worst[from][:cells] {
			switch {
			case p == nil:
				rows[1+from] += fmt.Sprintf(" %5s ", "-")
			case p.Outlier != "":
				rows[1+from] += fmt.Sprintf(" %5s*", matrixCell(m.value(p)))
			default:
				rows[1+from] += fmt.Sprintf(" %5s ", matrixCell(m.value(p)))
			}
		}
	}
	for i := range rows {
		rows[i] = strings.TrimRight(rows[i], " ")
	}
	return append([]string{title}, rows...)
}

// matrixCell keeps a figure within five characters.
func matrixCell(value float64) string {
	switch {
	case value < 1:
		return fmt.Sprintf("%.3f", value)
	case value >= 99_999:
		return strings.Replace(fmt.Sprintf("%.1e", value), "e+0", "e", 1)
	}
	return short(value)
}

// outlierLines list the paths with wrong data, or else the slowest outliers.
func outlierLines(r *Record) (lines []string) {
	const mostListed = 8
	var paths []*Path
	for i := range r.Paths {
		if p := &r.Paths[i]; p.Status != StatusOK || p.Outlier != "" && r.Status == StatusOK {
			paths = append(paths, p)
		}
	}
	slices.SortStableFunc(paths, func(a, b *Path) int { return cmp.Compare(b.typicalMicros(), a.typicalMicros()) })
	for _, p := range paths {
		lines = append(lines, fmt.Sprintf("rank %d (%s) to rank %d (%s) at %s: %s",
			p.From, r.Ranks[p.From].Host, p.To, r.Ranks[p.To].Host, spellSize(p.Size), cmp.Or(p.Outlier, p.Status)))
	}
	return lists.Shorten(lines, mostListed, "and %d more, which --format=json lists")
}

func spellSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func spellSizes(sizes []int64) string {
	var words []string
	for _, size := range sizes {
		words = append(words, spellSize(size))
	}
	return strings.Join(words, " / ")
}
