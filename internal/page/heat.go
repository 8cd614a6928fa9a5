package page

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

const (
	mostRows = 64
	// mostCells on a page is six maps of the largest size.
	mostCells = 6 * mostRows * mostRows
	// A cell has room for its number in a map of up to mostLabelled rows.
	mostLabelled = 8
	shades       = 9
)

// A heatMap has a cell for each pair of ranks, or of runs of ranks. Darker is worse.
type heatMap struct {
	Across, Down string
	Names        []string
	Rows         [][]cell
	// Light and Dark are the ends of its scale.
	Light, Dark string
}

type cell struct{ Class, Text, Tip string }

func newHeatMap(rows, ranksPerRow int) *heatMap {
	h := &heatMap{Names: make([]string, rows), Rows: make([][]cell, rows)}
	for i := range rows {
		h.Rows[i] = make([]cell, rows)
		if rows <= 16 || i%(rows/8) == 0 {
			h.Names[i] = strconv.Itoa(i * ranksPerRow)
		}
	}
	return h
}

// paint takes a share from 0 for the lightest to 1 for the darkest.
func (h *heatMap) paint(row, column int, share, value float64, tip string) *cell {
	c := &h.Rows[row][column]
	*c = cell{Class: "h" + strconv.Itoa(int(min(max(share, 0), 1)*(shades-1)+0.5)), Tip: tip}
	if len(h.Rows) <= mostLabelled {
		c.Text = figures.Number(value)
	}
	return c
}

// heatMaps start with some of each kind. Among steps, those with someone to blame come first.
func heatMaps(cases []*compare.Case) section {
	var paths, blamed, others []func() card
	largest := 1
	for _, c := range cases {
		if r := lastWith(c, func(r *report.Record) bool { return len(r.Paths) > 0 }); r != nil {
			largest = max(largest, min(r.World.Ranks, mostRows))
			paths = append(paths, func() card { return pathMap(c, r, byLatency) }, func() card { return pathMap(c, r, byBandwidth) })
		}
		r := lastWith(c, func(r *report.Record) bool {
			return r.Status == report.StatusOK && r.Diagnosis != nil && len(r.Diagnosis.Waits.Micros) > 1
		})
		if r == nil {
			continue
		}
		largest = max(largest, min(len(r.Diagnosis.Waits.Micros), mostRows))
		if makeCard := func() card { return waitMap(c, r) }; r.Diagnosis.Blame != nil || cardOf(c).Verdict != "" {
			blamed = append(blamed, makeCard)
		} else {
			others = append(others, makeCard)
		}
	}
	waits := slices.Concat(blamed, others)
	first, some := min(len(paths), 2), min(len(waits), 3)
	return fill(section{
		ID: "ranks", Title: "Rank by rank",
		Lead: "From each case's last record. Darker is worse: a dark column is a rank that the others wait for, and a lone dark cell is a link.",
	}, slices.Concat(paths[:first], waits[:some], paths[first:], waits[some:]), 3, min(18, mostCells/(largest*largest)), func(makeCard func() card) card { return makeCard() })
}

func lastWith(c *compare.Case, has func(*report.Record) bool) *report.Record {
	for _, r := range slices.Backward(c.After) {
		if has(r) {
			return r
		}
	}
	return nil
}

// waitMap is darkest at a whole step, so that the waits of a healthy job are pale.
func waitMap(c *compare.Case, r *report.Record) card {
	waits := r.Diagnosis.Waits
	rows, per := min(len(waits.Micros), mostRows), max(waits.RanksPerCell, 1)
	darkest := max(cmp.Or(r.StepMicros, &report.Summary{}).P50, 1e-3)
	h := newHeatMap(rows, per)
	h.Down, h.Across, h.Light, h.Dark = "rank", "waits for rank", "0", spellTime(darkest)+", a whole step"
	for i, row := range waits.Micros[:rows] {
		for j, micros := range row[:min(len(row), rows)] {
			if i != j || per > 1 {
				h.paint(i, j, micros/darkest, micros, fmt.Sprintf("%d for %d: %s", i*per, j*per, spellTime(micros)))
			}
		}
	}
	out := cardOf(c)
	out.Heat, out.Detail = h, "waiting in a median step, µs"
	if r.Diagnosis.Blame != nil {
		out.Caption = r.Diagnosis.Blame.Sentence
	}
	return out
}

// A pathFigure is one way to judge paths, at the size that suits it.
type pathFigure struct {
	name, unit string
	size       func([]int64) int64
	of         func(report.Path) float64
	// cost grows as the figure worsens, and is its own inverse.
	cost func(float64) float64
}

var (
	byLatency = pathFigure{"latency", "µs", slices.Min[[]int64], func(p report.Path) float64 { return cmp.Or(p.LatencyMicros, &report.Summary{}).P50 },
		func(x float64) float64 { return x }}
	byBandwidth = pathFigure{"bandwidth", "Gbit/s", slices.Max[[]int64], func(p report.Path) float64 { return p.GbitPerSecond },
		func(x float64) float64 { return 1 / x }}
)

// pathMap shows each cell's worst path. Its scale runs to at least twice the best's cost.
func pathMap(c *compare.Case, r *report.Record, figure pathFigure) card {
	ranks := max(r.World.Ranks, 1)
	per := (ranks + mostRows - 1) / mostRows
	var sizes []int64
	for _, p := range r.Paths {
		sizes = append(sizes, p.Size)
	}
	size := figure.size(sizes)
	var timed, broken []report.Path
	for _, p := range r.Paths {
		switch {
		case min(p.From, p.To) < 0 || max(p.From, p.To) >= ranks:
		case p.Status != report.StatusOK:
			broken = append(broken, p)
		case p.Size == size && plottable(figure.of(p)):
			timed = append(timed, p)
		}
	}
	cost := func(p report.Path) float64 { return figure.cost(figure.of(p)) }
	slices.SortStableFunc(timed, func(a, b report.Path) int { return cmp.Compare(cost(a), cost(b)) })
	h, out := newHeatMap((ranks+per-1)/per, per), cardOf(c)
	h.Down, h.Across = "from rank", "to rank"
	for _, p := range timed {
		best := cost(timed[0])
		worst := max(cost(timed[len(timed)-1]), 2*best)
		h.Light, h.Dark = figures.Number(figure.cost(best)), figures.Number(figure.cost(worst))+" "+figure.unit
		painted := h.paint(p.From/per, p.To/per, (cost(p)-best)/(worst-best), figure.of(p),
			fmt.Sprintf("%d to %d on %s: %s %s", p.From, p.To, p.Device, figures.Number(figure.of(p)), figure.unit))
		if p.Outlier != "" {
			painted.Class += " outlier"
			out.Caption = fmt.Sprintf("%d to %d stands out: %s", p.From, p.To, p.Outlier)
		}
	}
	for _, p := range broken {
		out.Caption = fmt.Sprintf("%d to %d on %s: %s", p.From, p.To, p.Device, p.Status)
		h.Rows[p.From/per][p.To/per] = cell{"broken", "×", out.Caption}
	}
	out.Heat, out.Detail = h, fmt.Sprintf("%s at %s, %s", figure.name, figures.Size(size), figure.unit)
	return out
}
