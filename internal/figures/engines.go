package figures

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/lists"
)

// engineSettings say how a step was carried out, where the other settings say which step it was.
var engineSettings = []string{
	"engine", "engine_options", "graph", "transport", "nixl_backend", "fabric", "rows_per_write", "queue_pairs",
	"use_etcd", "emulated", "degraded",
}

// An EngineGrid sets engines side by side, with a column for each and a row for each step that was timed.
type EngineGrid struct {
	// Titles and each of the Rows start with the case.
	Titles []string
	Rows   [][]string
	// Notes say what each engine's clock covered, since that differs.
	Notes []string
}

// EngineGridTitle says what the cells of an EngineGrid are.
const EngineGridTitle = "Median step by engine, and as a multiple of the first in its row"

// ByEngine returns a grid with no rows unless some step was timed with more than one engine.
func ByEngine(cases []*Case) (grid EngineGrid) {
	rows := lists.GroupBy(slices.DeleteFunc(slices.Clone(cases), timesNoStep), func(c *Case) string {
		return Key(c.Settings, engineSettings...)
	})
	rows = slices.DeleteFunc(rows, func(row []*Case) bool { return !slices.Contains(Varying(row), "engine") })
	columnOf := func(c *Case) string { return Spell(c.Settings, engineSettings) }
	columns := firsts(lists.GroupBy(slices.Concat(rows...), columnOf))

	grid.Titles = []string{"case"}
	for _, column := range columns {
		grid.Titles = append(grid.Titles, columnTitle(column, columns))
	}
	rowNames := slices.DeleteFunc(append(Varying(firsts(rows)), "mode", "tokens"), func(name string) bool {
		return slices.Contains(engineSettings, name)
	})
	for _, row := range rows {
		cells := []string{Spell(row[0].Settings, rowNames)}
		var first float64
		for _, column := range columns {
			at := slices.IndexFunc(row, func(c *Case) bool { return columnOf(c) == columnOf(column) })
			if at < 0 {
				cells = append(cells, "-")
				continue
			}
			cell, micros := engineCell(row[at], first)
			cells = append(cells, cell)
			first = cmp.Or(first, micros)
			if about := row[at].Records[0].System.Engine; about != nil {
				note := fmt.Sprintf("%s, protocol %s: the clock covers %s", engineOf(row[at]), row[at].Setting("protocol"), about.Covers)
				grid.Notes = lists.AppendNew(grid.Notes, note)
			}
		}
		grid.Rows = append(grid.Rows, cells)
	}
	return grid
}

func timesNoStep(c *Case) bool {
	return !slices.Contains([]string{config.ModeE2E, config.ModeDispatch, config.ModeCombine}, c.Setting("mode"))
}

func firsts(groups [][]*Case) (cases []*Case) {
	for _, group := range groups {
		cases = append(cases, group[0])
	}
	return cases
}

func engineOf(c *Case) string { return Setting{"engine", c.Setting("engine")}.Shown() }

// columnTitle is the engine's name, its marks, and whatever tells it from that engine's other columns.
func columnTitle(column *Case, columns []*Case) string {
	sameEngine := slices.DeleteFunc(slices.Clone(columns), func(c *Case) bool { return engineOf(c) != engineOf(column) })
	names := slices.DeleteFunc(Varying(sameEngine), func(name string) bool { return !slices.Contains(engineSettings, name) })
	names = append(names, "graph", "emulated", "degraded")
	return strings.TrimSpace(engineOf(column) + " " + Spell(column.Settings, names))
}

// engineCell also returns the time, or 0 if others must not be set against it.
func engineCell(c *Case, first float64) (cell string, micros float64) {
	parts := Typical(c.Records)
	if Failure(c.Records) != "" || len(parts) == 0 {
		return "FAILED", 0
	}
	micros = parts[0].Micros.P50
	switch {
	case c.Setting("emulated") != "":
		return Time(micros), 0
	case first == 0:
		return Time(micros), micros
	}
	return fmt.Sprintf("%s (%sx)", Time(micros), Number(micros/first)), micros
}
