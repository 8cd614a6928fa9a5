package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// A Difference is something that was not the same on the two sides of a case,
// and so might explain a change.
type Difference struct {
	What string `json:"what"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

func (d Difference) String() string {
	return fmt.Sprintf("%s: %s -> %s", d.What, shorten(orUnset(d.Old)), shorten(orUnset(d.New)))
}

func orUnset(value string) string { return cmp.Or(value, "unset") }

func shorten(text string) string {
	const longest = 120
	if letters := []rune(text); len(letters) > longest {
		return string(letters[:longest]) + "..."
	}
	return text
}

// differences lists how the circumstances of the two sides differ. It ignores failed records, which may
// not say what they ran on.
func differences(before, after []*report.Record) []Difference {
	found := []Difference{}
	after = good(after)
	if before == nil || after == nil {
		return found
	}
	was, is := figures.Values(before, figures.Circumstances), figures.Values(after, figures.Circumstances)
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !slices.Equal(was[name], is[name]) {
			found = append(found, Difference{name, strings.Join(was[name], ", "), strings.Join(is[name], ", ")})
		}
	}
	return found
}

// A Shared difference is one that some number of cases have.
type Shared struct {
	Difference
	Cases int
}

// Differences gives each of the cases' differences once, the commonest first.
func (r *Result) Differences() (shared []Shared) {
	index := map[Difference]int{}
	for _, c := range r.Cases {
		for _, d := range c.Differences {
			if _, seen := index[d]; !seen {
				index[d] = len(shared)
				shared = append(shared, Shared{Difference: d})
			}
			shared[index[d]].Cases++
		}
	}
	slices.SortStableFunc(shared, func(a, b Shared) int { return b.Cases - a.Cases })
	return shared
}

func (s Shared) String() string {
	return fmt.Sprintf("%v (%s)", s.Difference, lists.Count(s.Cases, "case"))
}
