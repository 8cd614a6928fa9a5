package formats

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// oneLine drops whatever could start a row or drive a terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, text)
}

func timeOrDash(micros float64) string {
	if micros == 0 {
		return "-"
	}
	return figures.Time(micros)
}

var markdownEscaper = func() *strings.Replacer {
	pairs := []string{"<", "&lt;", ">", "&gt;", "&", "&amp;", "://", `\://`, "www.", `www\.`}
	for _, c := range "\\`*_[]|~$@#!" {
		pairs = append(pairs, string(c), `\`+string(c))
	}
	return strings.NewReplacer(pairs...)
}()

// blockMarker would start a list or a rule inside an item, but for an invisible letter before it.
var blockMarker = regexp.MustCompile(`^([-+=]|\d+[.)])`)

// A markdown is a document, to which all text is added as plain text.
type markdown struct{ strings.Builder }

// line adds text after a marker of our own, such as "## ".
func (m *markdown) line(marker, text string) {
	m.WriteString(marker + markdownEscaper.Replace(oneLine(text)) + "\n")
}

func (m *markdown) row(cells ...string) {
	for _, cell := range cells {
		m.WriteString("| " + markdownEscaper.Replace(oneLine(cell)) + " ")
	}
	m.WriteString("|\n")
}

// list adds nothing if there are no items.
func (m *markdown) list(title string, items []string) {
	if len(items) > 0 {
		m.line("\n### ", title)
		m.WriteString("\n")
	}
	for _, item := range items {
		m.line("- ", blockMarker.ReplaceAllString(strings.TrimSpace(oneLine(item)), "\u2060$0"))
	}
}

func (m *markdown) alerts(records []*report.Record) {
	for _, alert := range figures.Alerts(records) {
		m.line("\n**"+strings.ToUpper(alert.Name)+":** ", alert.Value)
	}
}

// labelLines give the model and the labels once if all cases share them, and otherwise case by case.
func labelLines[T any](cases []T, describe func(T) (name string, records []*report.Record)) (lines []string) {
	kinds := map[string]bool{}
	for _, c := range cases {
		name, records := describe(c)
		about := figures.About(records)
		if records != nil {
			kinds[about] = true
		}
		if about != "" {
			lines = append(lines, about+": "+name)
		}
	}
	if len(kinds) == 1 && lines != nil {
		return slices.Collect(maps.Keys(kinds))
	}
	return lines
}

// latestSentences has a line for each case, from the last of its good records that has something to say.
func latestSentences(cases []*figures.Case, sentenceOf func(*report.Record) string) (lines []string) {
	for _, c := range cases {
		good, _ := figures.Split(c.Records)
		for _, r := range slices.Backward(good) {
			if sentence := sentenceOf(r); sentence != "" {
				lines = append(lines, c.Name+": "+sentence)
				break
			}
		}
	}
	return lines
}

func writeMarkdown(w io.Writer, records []*report.Record) error {
	var table, page markdown
	var failures, passes []string
	var shown []*report.Record
	cases := figures.Present(records)
	for _, c := range cases {
		shown = append(shown, c.Records...)
		result, parts := "ok", figures.Typical(c.Records)
		if why := figures.Trouble(c.Records); why != "" {
			result, failures = "FAILED", append(failures, "case "+c.Name+": "+why)
		} else if report.SuspectSentence(c.Records...) != "" {
			result = "SUSPECT"
		}
		for _, pass := range figures.ForwardPasses(c.Records) {
			passes = append(passes, fmt.Sprintf("%v: %s", pass, c.Name))
		}
		if parts == nil {
			table.row(c.Name, "", "", "", "", strconv.Itoa(len(c.Records)), result)
		}
		for _, p := range parts {
			bandwidth := ""
			if p.GBPerSecond > 0 {
				bandwidth = figures.Number(p.GBPerSecond)
			}
			table.row(c.Name, p.Name, timeOrDash(p.Micros.P50), timeOrDash(p.Micros.P99), bandwidth, strconv.Itoa(len(c.Records)), result)
		}
	}
	page.line("## ", fmt.Sprintf("epbench: %s, %d failed", lists.Count(len(cases), "case"), len(failures)))
	page.alerts(shown)
	page.list("Failures", failures)
	page.line("\n", "Figures are medians over the records of each case's last night.")
	page.WriteString("\n| Case | Part | p50 | p99 | GB/s | Records | Result |\n|---|---|--:|--:|--:|--:|---|\n" + table.String())
	page.line("\nHosts: ", strings.Join(figures.Hosts(shown...), ", "))
	page.list("Stalls", latestSentences(cases, (*report.Record).StallSentence))
	page.list("Link limits", latestSentences(cases, (*report.Record).LimitSentence))
	page.list("Dispatch and combine in a forward pass", passes)
	page.engines(cases)
	page.list("Labels", labelLines(cases, func(c *figures.Case) (string, []*report.Record) { return c.Name, c.Records }))
	page.list("Notes", append(figures.MixedCases(cases), figures.Doubts(shown)...))
	_, err := io.WriteString(w, page.String())
	return err
}

func writeComparisonAsMarkdown(w io.Writer, result *compare.Result) error {
	var page markdown
	var reasons, doubts []string
	page.line("## ", "epbench: "+result.Headline())
	page.alerts(result.New)
	if result.By == "" {
		page.line("\nBaseline: ", compare.Describe(result.Old)+". New: "+compare.Describe(result.New)+".")
	} else {
		page.line("\n", result.Sides()+".")
	}
	page.WriteString("\n| Verdict | Case | Figure | Old | New | Change | Interval | Records |\n|---|---|---|--:|--:|--:|--:|--:|\n")
	for _, c := range result.Cases {
		page.row(string(c.Verdict), c.Name, c.Figure(), c.Value(c.Old), c.Value(c.New), c.Signed(), c.Range(), c.Samples())
		if remark := c.Remark(); remark != "" {
			reasons = append(reasons, fmt.Sprintf("%s, %s: %s", c.Verdict, c.Name, remark))
		}
		for _, doubt := range c.Doubts {
			doubts = append(doubts, c.Name+": "+doubt.Text)
		}
	}
	page.list("Which wins where", result.Findings())
	page.list("Why", reasons)
	page.list("Doubts", doubts)
	page.list("Labels", labelLines(result.Cases, newRecordsOf))
	page.list("What differed", spellEach(result.Differences()))
	page.list("Notes", result.Notes())
	_, err := io.WriteString(w, page.String())
	return err
}
