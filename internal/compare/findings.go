package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/figures"
)

// A series is one arm's cases along the setting in which they differ, such as tokens.
type series struct {
	along string
	cases []*Case
}

func (r *Result) series() (all []series) {
	var judged []*Case
	var groups []*figures.Case
	for _, c := range r.Cases {
		if c.Percent != nil && c.Verdict != Failed {
			judged = append(judged, c)
			groups = append(groups, c.Group)
		}
	}
	along, varying := "tokens", figures.Varying(groups)
	if r.By == along {
		along = "hidden"
	}
	for _, name := range []string{"tokens", "hidden", "ranks", "topk", "experts"} {
		if slices.Contains(varying, name) && name != r.By && !slices.Contains(dependentSettings[r.By], name) {
			along = name
			break
		}
	}
	place := func(c *Case) int {
		n, _ := strconv.Atoi(c.Group.Setting(along))
		return n
	}
	slices.SortStableFunc(judged, func(a, b *Case) int { return cmp.Compare(place(a), place(b)) })
	except := append([]string{along}, sideEffects(along, groups)...)
	index := map[[3]string]int{}
	for _, c := range judged {
		key := [3]string{c.Arm, c.Against, figures.Key(c.Group.Settings, except...)}
		if _, seen := index[key]; !seen {
			index[key] = len(all)
			all = append(all, series{along: along})
		}
		all[index[key]].cases = append(all[index[key]].cases, c)
	}
	return all
}

// findCrossings marks each case whose winner differs from the previous winner in its series.
func (r *Result) findCrossings() {
	for _, s := range r.series() {
		var last *Case
		for _, c := range s.cases {
			if c.Verdict != Slower && c.Verdict != Faster {
				continue
			}
			if last != nil && last.Verdict != c.Verdict {
				c.Crossing = fmt.Sprintf("they cross between %s=%s and %s", s.along, last.Group.Setting(s.along), c.Group.Setting(s.along))
				c.Reason += "; " + c.Crossing
			}
			last = c
		}
	}
}

// Findings say, for a comparison made By a key, which arm wins where, by how much, and where they cross.
func (r *Result) Findings() (lines []string) {
	if r.By == "" {
		return nil
	}
	all := r.series()
	var heads []*figures.Case
	for _, s := range all {
		heads = append(heads, s.cases[0].Group)
	}
	implied := sideEffects(r.By, casesOf(r.Arms))
	for _, s := range all {
		first := s.cases[0]
		subject := fmt.Sprintf("%s=%s against %s", r.By, first.Arm, first.Against)
		telling := slices.DeleteFunc(figures.Varying(heads), func(name string) bool {
			return name == s.along || name == settingOf(r.By) || slices.Contains(implied, name)
		})
		if setting := figures.Spell(first.Group.Settings, telling); setting != "" {
			subject += " (" + setting + ")"
		}
		lines = append(lines, subject+": "+strings.Join(s.clauses(), "; "))
	}
	return lines
}

// clauses has a clause for each run of cases with one verdict, and one for each crossing.
func (s series) clauses() (clauses []string) {
	for rest := s.cases; len(rest) > 0; {
		first := rest[0]
		length := slices.IndexFunc(rest, func(c *Case) bool { return c.Verdict != first.Verdict })
		if length < 0 {
			length = len(rest)
		}
		last := rest[length-1]
		where, change := first.Group.Setting(s.along), first.Signed()
		if length > 1 {
			where += " to " + last.Group.Setting(s.along)
			change += " to " + last.Signed()
		}
		if first.Crossing != "" {
			clauses = append(clauses, first.Crossing)
		}
		outcome := map[Verdict]string{Faster: first.Arm + " wins", Slower: first.Against + " wins", Same: "they are the same"}
		clauses = append(clauses, fmt.Sprintf("%s at %s=%s (%s)", cmp.Or(outcome[first.Verdict], string(first.Verdict)), s.along, where, change))
		rest = rest[length:]
	}
	return clauses
}
