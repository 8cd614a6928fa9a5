package report

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Column is a setting that varies between the cases of a table.
type Column struct {
	// Name is the setting's name in the record, such as "protocol", "ranks" or "env.UCX_TLS".
	Name string
	// Modes are those in which the setting varies.
	Modes []string
	// Width is the length of the longest value.
	Width int
	Value func(*Record) string
}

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

// columnsOf gives the columns before the result. Scripts rely on their places, so none may be added.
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

var maxColumn = column{"step", "max us", 10, func(r *Record) any { return pick(r, r.StepMicros, func(s *Summary) float64 { return s.Max }) }}

// addedColumns follow the result: the slowest step, and each varying setting that has no column yet.
func (t *Table) addedColumns(r *Record) (added []column) {
	fixed := columnsOf(r)
	if slices.ContainsFunc(fixed, func(c column) bool { return c.group == "step" }) {
		added = append(added, maxColumn)
	}
	for _, setting := range t.Varying {
		isShown := slices.ContainsFunc(fixed, func(c column) bool { return c.title == setting.Name })
		if !isShown && slices.Contains(setting.Modes, r.Mode) {
			title := oneWord(setting.Name)
			added = append(added, column{"", title, 2 + max(len(title), setting.Width), func(r *Record) any { return setting.Value(r) }})
		}
	}
	return added
}

// layOut gives the two lines of titles, and the record's row.
func (t *Table) layOut(r *Record) (titles, row string) {
	var groupLine, titleLine, rowLine strings.Builder
	write := func(columns []column) {
		for _, c := range columns {
			fmt.Fprintf(&groupLine, " %*s", c.width-1, c.group)
			fmt.Fprintf(&titleLine, " %*s", c.width-1, c.title)
			fmt.Fprintf(&rowLine, " %*s", c.width-1, oneWord(fmt.Sprint(c.cell(r))))
		}
	}
	write(columnsOf(r))
	fmt.Fprintf(&groupLine, "  %-*s", t.resultWidth, "")
	fmt.Fprintf(&titleLine, "  %-*s", t.resultWidth, "result")
	fmt.Fprintf(&rowLine, "  %-*s", t.resultWidth, verdict(r))
	write(t.addedColumns(r))

	end := func(line *strings.Builder) string { return strings.TrimRight(line.String(), " ") + "\n" }
	return "#" + end(&groupLine)[1:] + "#" + end(&titleLine)[1:], end(&rowLine)
}

var spaceOrControl = regexp.MustCompile(`[\pZ\pC\x{FFFD}]`)

// oneWord makes a cell that is not empty and has no space, since scripts split rows at spaces.
func oneWord(text string) string {
	return cmp.Or(spaceOrControl.ReplaceAllStringFunc(text, url.PathEscape), "-")
}
