// Package page makes the HTML report: one file with no script, which needs no
// network. However many records there are, it draws a bounded number of charts,
// those of the cases that changed first.
package page

import (
	"cmp"
	_ "embed" // the template and its style
	"html/template"
	"io"
	"slices"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
)

// Write reports on each case's last night, with no baseline to judge it by.
func Write(w io.Writer, records []*report.Record) error {
	var present []*report.Record
	for _, c := range figures.Present(records) {
		present = append(present, c.Records...)
	}
	return render(w, compare.Judge(nil, present, compare.Options{}), figures.Nights(records))
}

// WriteComparison reports on a comparison.
func WriteComparison(w io.Writer, result *compare.Result) error {
	earlier := result.Earlier
	if len(earlier) == 0 {
		earlier = result.Old
	}
	return render(w, result, append(figures.Nights(earlier), result.New))
}

// A section is a kind of picture, on as many cards as fit.
type section struct {
	ID, Title, Lead string
	// Open cards are seen at once, and Folded ones on a click.
	Open, Folded []card
	Omitted      int
}

// A card shows one case, or one family of them.
type card struct {
	Title, Detail, Caption string
	Verdict                compare.Verdict
	Legend                 []key
	Charts                 []drawing
	Heat                   *heatMap
	Ring                   *ring
}

// A key is an entry in a legend.
type key struct{ Class, Text string }

// fill makes cards only for the items that there is room for.
func fill[T any](s section, items []T, open, most int, makeCard func(T) card) section {
	for i, item := range items[:min(len(items), most)] {
		if i < open {
			s.Open = append(s.Open, makeCard(item))
		} else {
			s.Folded = append(s.Folded, makeCard(item))
		}
	}
	s.Omitted = max(0, len(items)-most)
	return s
}

func render(w io.Writer, result *compare.Result, nights [][]*report.Record) error {
	// Parsed only here, since every rank is this program too.
	page, err := template.New("page").Parse(layout)
	if err != nil {
		return err
	}
	past, cases := newHistory(nights), byInterest(result.Cases)
	points := pointsOf(result, cases)
	sections := []section{scaling(points), scalingWithRanks(points), distributions(cases), stepsOverTime(cases), heatMaps(cases), rings(cases), trends(cases, past, result.Threshold)}
	return page.Execute(w, struct {
		Style    template.CSS
		Verdict  verdict
		Sections []section
	}{template.CSS(style), newVerdict(result, past), slices.DeleteFunc(sections, func(s section) bool { return s.Open == nil })})
}

// byInterest puts what changed first, and then the largest cases.
func byInterest(cases []*compare.Case) []*compare.Case {
	calm := func(c *compare.Case) int {
		return -slices.Index([]compare.Verdict{compare.Faster, compare.Failed, compare.Unclear, compare.Slower}, c.Verdict)
	}
	return slices.SortedStableFunc(slices.Values(cases), func(a, b *compare.Case) int {
		if calm(a) <= 0 || calm(b) <= 0 {
			return cmp.Compare(calm(a), calm(b))
		}
		return cmp.Compare(b.Config.Tokens, a.Config.Tokens)
	})
}

// cardOf heads a card with a case, and with its verdict if that is news.
func cardOf(c *compare.Case) card {
	head := card{Title: c.Group.Label}
	if c.Verdict != compare.Same && c.Verdict != compare.New {
		head.Verdict = c.Verdict
	}
	return head
}

func good(records []*report.Record) []*report.Record {
	records, _ = figures.Split(records)
	return records
}
