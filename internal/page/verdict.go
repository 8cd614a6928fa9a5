package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

const (
	stamp = "2006-01-02 15:04 UTC"

	mostRowsFirst = 12
	mostRowsInAll = 500
	mostLines     = 12
)

// A verdict is what the page says in words: at its top, and in its list of cases.
type verdict struct {
	// Light is "red", "amber" or "green".
	Light, Word, Headline string
	Facts                 []figures.Setting
	Counts                []key
	// News are the cases that need a look, and All is every case.
	News, All          table
	Differences, Notes []string
}

type table struct {
	Compared, Trends bool
	Rows             []row
	Omitted          int
}

type row struct {
	*compare.Case
	Word, Was, Is, Said, Rerun string
	Bar                        *bar
	Sparkline                  string
}

// A bar is a change and its interval, in a box 100 wide with no change at 50.
type bar struct{ At, From, To, ThresholdFrom, ThresholdWidth float64 }

func newVerdict(result *compare.Result, past *history) verdict {
	compared := len(result.Old) > 0
	v := verdict{Facts: facts(result), Notes: figures.Doubts(result.New)}
	var news []*compare.Case
	counts := map[string]int{}
	for _, c := range result.Cases {
		counts[wordFor(c, compared)]++
		if word := wordFor(c, compared); word != "same" && word != "ok" {
			news = append(news, c)
		}
	}
	v.count(result, counts)
	if compared {
		v.Notes = append(result.Notes(), v.Notes...)
	}
	for _, d := range result.Differences() {
		v.Differences = append(v.Differences, d.String())
	}
	v.Differences, v.Notes = shortList(v.Differences), shortList(v.Notes)
	// No number of unclear cases may push those that fail out of sight.
	if extra := len(news) - mostRowsFirst; extra > 0 {
		unclear := result.Count(compare.Unclear)
		kept := max(unclear-extra, min(unclear, mostRowsFirst/3))
		news = slices.Concat(news[:kept], news[unclear:], news[kept:unclear])
	}
	v.News, v.All = newTable(result, news, mostRowsFirst, past), newTable(result, result.Cases, mostRowsInAll, past)
	return v
}

// count sets the light and the headline from how many cases have each word.
func (v *verdict) count(result *compare.Result, counts map[string]int) {
	var failing int
	var how []string
	for _, word := range []string{"slower", "failed", "missing", "missed", "unclear", "faster", "new", "same", "ok"} {
		if counts[word] == 0 {
			continue
		}
		v.Counts = append(v.Counts, key{word, fmt.Sprintf("%d %s", counts[word], word)})
		if result.Fails(compare.Verdict(word)) || word == "missed" {
			failing, how = failing+counts[word], append(how, strings.Replace(word, "missed", "past a limit", 1))
		}
	}
	cases := figures.Count(len(result.Cases), "case")
	switch v.Light, v.Word = "green", "Pass"; {
	case failing > 0:
		v.Light, v.Word, v.Headline = "red", "Fail", fmt.Sprintf("%d of %s %s", failing, cases, strings.Join(how, " or "))
	case counts["unclear"] > 0:
		v.Light, v.Headline = "amber", fmt.Sprintf("with %d of %s unclear", counts["unclear"], cases)
	case len(result.Old) > 0:
		v.Headline = cases + ", none slower than the baseline"
	default:
		v.Headline = cases + ", none failed"
	}
}

// wordFor is a case's verdict, or with no baseline just how it went.
func wordFor(c *compare.Case, compared bool) string {
	switch {
	case compared || c.Verdict == compare.Failed:
		return string(c.Verdict)
	case figures.Trouble(c.After) != "":
		return "missed"
	}
	return "ok"
}

func shortList(lines []string) []string {
	if more := len(lines) - mostLines; more > 0 {
		return append(lines[:mostLines], fmt.Sprintf("and %d more", more))
	}
	return lines
}

func facts(result *compare.Result) (facts []figures.Setting) {
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, figures.Setting{Name: name, Value: value})
		}
	}
	if len(result.New) > 0 {
		_, end := figures.Span(result.New)
		add("Measured", figures.Count(len(result.New), "record")+", to "+end.UTC().Format(stamp))
		last := result.New[len(result.New)-1]
		hardware := figures.OfGPUs(last, func(g *report.GPU) string { return g.Model })
		add("Hardware", cmp.Or(strings.Join(hardware, ", "), last.System.CPU))
		hosts := figures.Hosts(result.New...)
		if len(hosts) > 4 {
			hosts = append(hosts[:3], fmt.Sprintf("and %d more", len(hosts)-3))
		}
		add("Hosts", strings.Join(hosts, ", "))
		add("Version", last.Version)
	}
	if len(result.Old) > 0 {
		add("Baseline", compare.Describe(result.Old))
	} else {
		add("Baseline", "none, so speed is not judged")
	}
	return facts
}

func newTable(result *compare.Result, cases []*compare.Case, most int, past *history) table {
	t := table{Compared: len(result.Old) > 0, Omitted: max(0, len(cases)-most)}
	cases = cases[:len(cases)-t.Omitted]
	logOf := func(percent float64) float64 { return math.Log1p(max(percent, -99.9) / 100) }
	reach := max(4*math.Log1p(result.Threshold), 0.1)
	for _, c := range cases {
		if c.Percent != nil {
			reach = max(reach, 1.4*math.Abs(logOf(*c.Percent)))
		}
	}
	place := func(percent float64) float64 { return tenths(50 + 48*min(max(logOf(percent)/reach, -1), 1)) }
	for _, c := range cases {
		r := row{Case: c, Word: wordFor(c, t.Compared), Was: typeset(c.Value(c.Old)), Is: typeset(c.Value(c.New)),
			Said: cmp.Or(c.Remark(), figures.Trouble(c.After)), Rerun: figures.LastBad(c.After).Rerun, Sparkline: sparkline(past.levels(c))}
		if c.Percent != nil {
			interval := cmp.Or(c.Interval, &[2]float64{*c.Percent, *c.Percent})
			from, to := place(-100*result.Threshold), place(100*result.Threshold)
			r.Bar = &bar{place(*c.Percent), place(interval[0]), place(interval[1]), from, tenths(to - from)}
		}
		t.Rows, t.Trends = append(t.Rows, r), t.Trends || r.Sparkline != ""
	}
	return t
}
