package formats

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"epbench/internal/compare"
	"epbench/internal/lists"
	"epbench/report"
)

// mostListed keeps the parts of a case, and the differences, to a screenful.
const mostListed = 12

// WriteComparisonAsTable writes a row for each case. Every other line starts with "#".
func WriteComparisonAsTable(w io.Writer, result *compare.Result) error {
	var grid strings.Builder
	table := tabwriter.NewWriter(&grid, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "# verdict\tchange\tinterval\told\tnew\trecords\tfigure\tcase")
	for _, c := range result.Cases {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			c.Verdict, c.Signed(), c.Range(), c.Value(c.Old), c.Value(c.New), c.Samples(), oneLine(c.Figure()), oneLine(c.Name))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	rows, out := strings.SplitAfter(grid.String(), "\n"), bufio.NewWriter(w)
	comment := func(label string, lines ...string) {
		for _, line := range lists.Shorten(lines, mostListed, "and %d more, which --format=json lists") {
			fmt.Fprintln(out, "# "+label+oneLine(line))
		}
	}
	comment("", alertLines(result.New)...)
	comment("", result.Sides())
	comment("labels: ", labelLines(result.Cases, newRecordsOf)...)
	fmt.Fprint(out, rows[0])
	for i, c := range result.Cases {
		fmt.Fprint(out, rows[i+1])
		if remark := c.Remark(); remark != "" {
			comment("  ", remark)
		}
		comment("  ", otherParts(c)...)
		comment("  ", spellEach(c.Doubts)...)
	}
	comment("differs: ", spellEach(result.Differences())...)
	comment("note: ", result.Notes()...)
	comment("", result.Findings()...)
	comment("", result.Headline())
	return out.Flush()
}

func newRecordsOf(c *compare.Case) (name string, records []*report.Record) { return c.Name, c.After }

// otherParts are those that changed too, besides the one in the case's row.
func otherParts(c *compare.Case) (lines []string) {
	for i, p := range c.Parts {
		if i > 0 && p.Verdict != compare.Same && c.Before != nil && c.After != nil && c.Verdict != compare.Failed {
			lines = append(lines, fmt.Sprintf("%s: %s", p.Verdict, p.Explain()))
		}
	}
	return lines
}

// WriteComparisonAsJSONLines writes a line for each case.
func WriteComparisonAsJSONLines(w io.Writer, result *compare.Result) error {
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, c := range result.Cases {
		if err := encoder.Encode(c); err != nil {
			return err
		}
	}
	return out.Flush()
}

func spellEach[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return texts
}
