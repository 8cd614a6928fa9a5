package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A Table writes records for people, a row each as they come. Every other line
// starts with "#". The header is repeated only when it would say something else.
type Table struct {
	w      io.Writer
	header string
	titles string
	notes  []string // already written under this header
}

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) *Table { return &Table{w: w} }

// A column has a title in two lines, and a cell for each record.
type column struct {
	group, title string
	width        int
	cell         func(*Record) any
}

var caseColumns = []column{
	{"", "mode", 10, func(r *Record) any { return r.Mode }},
	{"", "tokens", 7, func(r *Record) any { return tokensCell(r.Config) }},
	{"", "hidden", 7, func(r *Record) any { return r.Config.Hidden }},
	{"", "topk", 5, func(r *Record) any { return r.Config.TopK }},
	{"", "experts", 8, func(r *Record) any { return r.Config.Experts }},
	{"", "dtype", 9, func(r *Record) any { return r.Config.DType }},
	{"", "transport", 10, func(r *Record) any { return r.Config.Transport }},
}

var stepColumns = []column{
	{"step", "p50 us", 10, func(r *Record) any { return median(r, r.StepMicros) }},
	{"step", "p99 us", 10, func(r *Record) any { return pick(r, r.StepMicros, func(s *Summary) float64 { return s.P99 }) }},
	{"dispatch", "p50 us", 10, func(r *Record) any { return median(r, r.DispatchMicros) }},
	{"combine", "p50 us", 10, func(r *Record) any { return median(r, r.CombineMicros) }},
	{"logical", "GB/s", 9, rate(func(t *Traffic) float64 { return t.Logical })},
	{"off-rank", "GB/s", 9, rate(func(t *Traffic) float64 { return t.OffRank })},
	{"off-node", "GB/s", 9, rate(func(t *Traffic) float64 { return t.OffNode })},
}

var controlColumns = func() (columns []column) {
	for _, operation := range []string{"init", "connect", "disconnect", "reconnect", "destroy"} {
		columns = append(columns,
			column{operation, "p50 ms", 11, func(r *Record) any { return median(r, r.ControlMillis[operation]) }},
			column{"", "p99 ms", 8, func(r *Record) any {
				return pick(r, r.ControlMillis[operation], func(s *Summary) float64 { return s.P99 })
			}})
	}
	return columns
}()

func columnsOf(r *Record) []column {
	if r.Config.Plan != "" {
		return slices.Concat(caseColumns, elasticColumns)
	}
	if r.Mode == ringMode {
		return ringColumns
	}
	if r.Mode == pairsMode {
		return pairsColumns
	}
	if r.Config.Test != "" {
		return slices.Concat(caseColumns, controlColumns)
	}
	return slices.Concat(caseColumns, stepColumns)
}

// figure shows a number only if the case's data was right.
func figure(value func(*Record) float64) func(*Record) any {
	return func(r *Record) any {
		if r.Status != StatusOK {
			return "-"
		}
		v := value(r)
		if v >= 100 {
			return fmt.Sprintf("%.1f", v)
		}
		if v > 0 && v < 0.1 {
			return fmt.Sprintf("%.2g", v)
		}
		return fmt.Sprintf("%.2f", v)
	}
}

func median(r *Record, s *Summary) any { return pick(r, s, func(s *Summary) float64 { return s.P50 }) }

// pick shows a figure of a summary that the mode may not have.
func pick(r *Record, s *Summary, value func(*Summary) float64) any {
	if s == nil {
		return "-"
	}
	return figure(func(*Record) float64 { return value(s) })(r)
}

// rate shows a bandwidth, which a stored record may lack.
func rate(value func(*Traffic) float64) func(*Record) any {
	return func(r *Record) any {
		if r.GBPerSecond == nil {
			return "-"
		}
		return figure(func(*Record) float64 { return value(r.GBPerSecond) })(r)
	}
}

func tokensCell(c Config) any {
	if c.TokensByRank != nil {
		return fmt.Sprintf("%d..%d", slices.Min(c.TokensByRank), c.Tokens)
	}
	return c.Tokens
}

func verdict(r *Record) string {
	if r.Status != StatusOK {
		return strings.ToUpper(r.Status)
	}
	words := "verified"
	if r.Verified.Checked == 0 {
		words = "unverified"
	}
	if r.System.Emulated {
		words += ",emulated"
	}
	if len(r.Degraded) > 0 {
		words += ",degraded"
	}
	return words
}

// lastColumns are the result and, unless it is the built-in one, the engine. Scripts count on the places of the others.
func lastColumns(r *Record) (titles, cells string) {
	if r.Config.Engine == "" {
		return "result", verdict(r)
	}
	const layout = "%-17s  %s"
	printable := strings.Trim(strconv.Quote(r.Config.Engine), `"`)
	return fmt.Sprintf(layout, "result", "engine"), fmt.Sprintf(layout, verdict(r), printable)
}

// Write adds a record's row, and whatever must be said with it.
func (t *Table) Write(r *Record) error {
	var out, groups, titles, row strings.Builder
	for _, c := range columnsOf(r) {
		fmt.Fprintf(&groups, " %*s", c.width-1, c.group)
		fmt.Fprintf(&titles, " %*s", c.width-1, c.title)
		fmt.Fprintf(&row, " %*v", c.width-1, c.cell(r))
	}
	// Clocks wander, and that alone is not worth another header.
	if gist := comment(headerLines(r, false)...); gist != t.header {
		t.header, t.titles, t.notes = gist, "", nil
		out.WriteString(comment(titleLine(r)))
		out.WriteString(comment(headerLines(r, true)...))
	}
	lastTitles, lastCells := lastColumns(r)
	if text := "#\n#" + groups.String()[1:] + "\n#" + titles.String()[1:] + "  " + lastTitles + "\n"; text != t.titles {
		t.titles = text
		out.WriteString(text)
	}
	fmt.Fprintf(&out, "%s  %s\n", row.String(), lastCells)
	out.WriteString(comment(hookLines(r)...))
	out.WriteString(comment(loadLines(r)...))
	out.WriteString(comment(kernelLines(r)...) + comment(portLines(r)...))
	out.WriteString(comment(phaseLines(r)...))
	out.WriteString(comment(diagnosisLines(r)...))
	out.WriteString(comment(pairsLines(r)...))
	out.WriteString(comment(ringLines(r)...))
	out.WriteString(t.newNotes("degraded: ", r.Degraded) + t.newNotes("warning: ", r.Warnings))
	_, err := io.WriteString(t.w, out.String())
	return err
}
