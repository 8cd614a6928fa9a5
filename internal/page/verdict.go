package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

const (
	stamp = "2006-01-02 15:04 UTC"

	mostUnclearFirst = 3
	mostRowsFirst    = 12
	mostRowsInAll    = 500
	mostLines        = 12
)

// A verdict is what the page says in words: at its top, and in its list of cases.
type verdict struct {
	// Light is "red", "amber" or "green", or "new" where nothing passes or fails.
	Light, Word, Headline string
	Facts                 []figures.Setting
	Counts                []key
	// Alerts name the suspects, and what could hide one.
	Alerts []figures.Setting
	// News are the cases that need a look, and All is every case.
	News, All                    table
	Findings, Differences, Notes []string
}

func newVerdict(result *compare.Result, past *history) verdict {
	compared := result.Compares()
	v := verdict{Facts: facts(result), Findings: shortList(result.Findings()), Notes: figures.Doubts(result.New)}
	var news []*compare.Case
	counts := map[string]int{}
	for _, c := range result.Cases {
		counts[wordFor(c, compared)]++
		if word := wordFor(c, compared); word != "same" && word != "ok" && word != "suspect" || compared && c.Doubts != nil {
			news = append(news, c)
		}
	}
	v.count(result, counts)
	v.alert(result)
	for _, doubt := range []string{"degraded", "emulated"} {
		isFree := func(c *compare.Case) bool {
			return c.Group.Setting(doubt) == "" && (doubt != "degraded" || !slices.ContainsFunc(c.After, figures.Contended))
		}
		if n := len(slices.DeleteFunc(slices.Clone(result.Cases), isFree)); n > 0 {
			v.Counts = append(v.Counts, key{doubt, fmt.Sprintf("%d %s: not the hardware's own figures", n, doubt)})
		}
	}
	if compared {
		v.Notes = append(result.Notes(), v.Notes...)
	}
	for _, d := range result.Differences() {
		v.Differences = append(v.Differences, d.String())
	}
	v.Differences, v.Notes = shortList(v.Differences), shortList(v.Notes)
	// No number of unclear cases may push those that fail out of sight.
	unclear := result.Count(compare.Unclear)
	if result.By != "" { // Arms stay in the order in which they were measured.
		unclear = 0
	}
	shown := slices.Concat(news[:min(unclear, mostUnclearFirst)], news[unclear:])
	v.News, v.All = newTable(result, shown, mostRowsFirst, past), newTable(result, result.Cases, mostRowsInAll, past)
	v.News.Omitted, v.News.Rest, v.All.Rest = len(news)-len(v.News.Rows), "under All cases", "in a .csv report"
	return v
}

// count sets the light and the headline from how many cases have each word.
func (v *verdict) count(result *compare.Result, counts map[string]int) {
	var failing int
	var how []string
	for _, word := range []string{"slower", "failed", "missing", "missed", "suspect", "unclear", "faster", "new", "same", "ok"} {
		if counts[word] == 0 {
			continue
		}
		v.Counts = append(v.Counts, key{word, fmt.Sprintf("%d %s", counts[word], word)})
		if result.Fails(compare.Verdict(word)) || word == "missed" {
			failing, how = failing+counts[word], append(how, strings.Replace(word, "missed", "past a limit", 1))
		}
	}
	cases := lists.Count(len(result.Cases), "case")
	v.Light, v.Word = "green", "Pass"
	switch {
	case failing > 0:
		v.Light, v.Word, v.Headline = "red", "Fail", fmt.Sprintf("%d of %s %s", failing, cases, strings.Join(how, " or "))
	case result.By != "":
		v.Light, v.Word, v.Headline = "new", "Compared", cases+" by "+result.By
	case counts["unclear"] > 0:
		v.Light, v.Headline = "amber", fmt.Sprintf("with %d of %s unclear", counts["unclear"], cases)
	case len(result.Old) > 0:
		v.Headline = cases + ", none slower than the baseline"
	default:
		v.Headline = cases + ", none failed"
	}
}

// alert keeps a page with a suspect or with stalls from being plain green.
func (v *verdict) alert(result *compare.Result) {
	v.Alerts = figures.Alerts(result.New)
	var suspect, unstable int
	var stalls string
	for _, c := range result.Cases {
		if slices.ContainsFunc(c.After, func(r *report.Record) bool { return len(r.Suspects) > 0 }) {
			suspect++
		}
		if i := slices.IndexFunc(c.After, func(r *report.Record) bool { return r.Unstable != nil }); i >= 0 {
			unstable++
			stalls = cmp.Or(stalls, c.Group.Label+": "+c.After[i].StallSentence())
		}
	}
	if suspect > 0 && result.Compares() { // With no baseline, that is the cases' own word.
		v.Counts = append(v.Counts, key{"suspect", fmt.Sprintf("%d with a suspect", suspect)})
	}
	if unstable > 0 {
		v.Counts = append(v.Counts, key{"unstable", fmt.Sprintf("%d unstable", unstable)})
		v.Alerts = append(v.Alerts, figures.Setting{Name: "unstable", Value: stalls})
	}
	switch {
	case v.Light == "red":
	case suspect > 0:
		v.Light, v.Word = "amber", "Suspect"
		v.Headline = fmt.Sprintf("hardware in %d of %s", suspect, lists.Count(len(result.Cases), "case"))
	case unstable > 0 && v.Light == "green":
		v.Light = "amber"
		v.Headline += fmt.Sprintf(", but %d unstable", unstable)
	}
}

// wordFor is a case's verdict, or with no baseline just how it went.
func wordFor(c *compare.Case, compared bool) string {
	switch {
	case c.Verdict == compare.Failed && c.MissedLimit():
		return "missed"
	case compared || c.Verdict == compare.Failed:
		return string(c.Verdict)
	case report.SuspectSentence(c.After...) != "":
		return "suspect"
	}
	return "ok"
}

func shortList(lines []string) []string { return lists.Shorten(lines, mostLines, "and %d more") }

func facts(result *compare.Result) (facts []figures.Setting) {
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, figures.Setting{Name: name, Value: value})
		}
	}
	if len(result.New) > 0 {
		_, end := figures.Span(result.New)
		add("Measured", lists.Count(len(result.New), "record")+", to "+end.UTC().Format(stamp))
		last := result.New[len(result.New)-1]
		hardware := figures.OfGPUs(last, func(g *report.GPU) string { return g.Model })
		add("Hardware", cmp.Or(strings.Join(hardware, ", "), last.System.CPU))
		hosts := figures.Hosts(result.New...)
		if len(hosts) > 4 {
			hosts = append(hosts[:3], fmt.Sprintf("and %d more", len(hosts)-3))
		}
		add("Hosts", strings.Join(hosts, ", "))
		add("Version", last.Version)
		add("Labels", fmt.Sprintf("%.200s", figures.About(result.New)))
	}
	switch {
	case result.By != "":
		add("Against", "the first value of "+result.By+" that was measured")
	case len(result.Old) > 0:
		add("Baseline", compare.Describe(result.Old))
	default:
		add("Baseline", "none, so speed is not judged")
	}
	return facts
}
