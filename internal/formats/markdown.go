package formats

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"epbench/internal/figures"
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

var markdownEscaper = func() *strings.Replacer {
	pairs := []string{"<", "&lt;", ">", "&gt;", "&", "&amp;", "://", `\://`, "www.", `www\.`}
	for _, c := range "\\`*_[]|~$@#!" {
		pairs = append(pairs, string(c), `\`+string(c))
	}
	return strings.NewReplacer(pairs...)
}()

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

// list adds nothing if there are no items. Each must start with a word of our own.
func (m *markdown) list(title string, items []string) {
	if len(items) > 0 {
		m.line("\n### ", title)
		m.WriteString("\n")
	}
	for _, item := range items {
		m.line("- ", item)
	}
}

func writeMarkdown(w io.Writer, records []*report.Record) error {
	var table, page markdown
	var failures []string
	cases := figures.Group(records)
	for _, c := range cases {
		result, parts := "ok", figures.Typical(c.Records)
		if why := figures.Failure(c.Records); why != "" {
			result, failures = "FAILED", append(failures, "case "+c.Name+": "+why)
		}
		if parts == nil {
			table.row(c.Name, "", "", "", "", strconv.Itoa(len(c.Records)), result)
		}
		for _, p := range parts {
			bandwidth := ""
			if p.GBPerSecond > 0 {
				bandwidth = figures.Number(p.GBPerSecond)
			}
			table.row(c.Name, p.Name, figures.Time(p.Micros.P50), figures.Time(p.Micros.P99), bandwidth, strconv.Itoa(len(c.Records)), result)
		}
	}
	page.line("## ", fmt.Sprintf("epbench: %s, %d failed", figures.Count(len(cases), "case"), len(failures)))
	page.list("Failures", failures)
	page.line("\n", "Figures are medians over a case's records.")
	page.WriteString("\n| Case | Part | p50 | p99 | GB/s | Records | Result |\n|---|---|--:|--:|--:|--:|---|\n" + table.String())
	page.line("\nHosts: ", strings.Join(figures.Hosts(records...), ", "))
	page.list("Notes", figures.Doubts(records))
	_, err := io.WriteString(w, page.String())
	return err
}
