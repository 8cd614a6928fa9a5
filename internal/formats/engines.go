package formats

import (
	"io"
	"strings"
	"text/tabwriter"

	"epbench/internal/figures"
	"epbench/report"
)

// WriteEnginesAsTable ends a table with its engines side by side, as comments. For one engine it writes nothing.
func WriteEnginesAsTable(w io.Writer, records []*report.Record) error {
	grid := figures.ByEngine(figures.Present(records))
	if grid.Rows == nil {
		return nil
	}
	var text strings.Builder
	text.WriteString("#\n# " + figures.EngineGridTitle + "\n")
	for _, row := range append([][]string{grid.Titles}, grid.Rows...) {
		separator := "# "
		for _, cell := range row {
			text.WriteString(separator + oneLine(cell))
			separator = "\t"
		}
		text.WriteString("\n")
	}
	for _, note := range grid.Notes {
		text.WriteString("# " + oneLine(note) + "\n")
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

// engines adds nothing for one engine.
func (m *markdown) engines(cases []*figures.Case) {
	grid := figures.ByEngine(cases)
	if grid.Rows == nil {
		return
	}
	m.line("\n### ", figures.EngineGridTitle)
	m.WriteString("\n")
	m.row(grid.Titles...)
	m.WriteString("|---" + strings.Repeat("|--:", len(grid.Titles)-1) + "|\n")
	for _, row := range grid.Rows {
		m.row(row...)
	}
	m.list("What was timed", grid.Notes)
}
