package compare

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/report"
)

// match pairs the two sides' records by case.
func (r *Result) match() {
	// The old records are copied, so that each pointer is on one side even if a set is compared with itself.
	all, isOld := slices.Concat(r.Old, r.New), map[*report.Record]bool{}
	for i, record := range r.Old {
		all[i] = new(*record)
		isOld[all[i]] = true
	}
	healthy := map[string]*Case{}
	for _, group := range figures.Group(all) {
		var before, after []*report.Record
		for _, record := range group.Records {
			if isOld[record] {
				before = append(before, record)
			} else {
				after = append(after, record)
			}
		}
		c := newCase(group, before, after)
		if c.Before != nil && c.After != nil && group.Setting("degraded") == "" {
			healthy[figures.Key(group.Settings)] = c
		}
		r.Cases = append(r.Cases, c)
	}
	// Where a case is healthy on both sides, its degraded repeats are not judged, and its verdict says so.
	for _, c := range r.Cases {
		if twin := healthy[figures.Key(c.Group.Settings, "degraded")]; twin != nil && twin != c {
			twin.asideBefore = append(twin.asideBefore, c.Before...)
			twin.asideAfter = append(twin.asideAfter, c.After...)
			c.Before = nil
		}
	}
	// A case that the baseline has only as a failure, or as a degraded repeat, is not reported as missing.
	cases := len(r.Cases)
	r.Cases = slices.DeleteFunc(r.Cases, func(c *Case) bool { return c.After == nil && c.Before == nil })
	r.leftOut = cases - len(r.Cases)
	r.OnBothSides = onBothSides(r.Old, r.New)
}

func onBothSides(before, after []*report.Record) (n int) {
	type moment struct {
		time           int64
		tokens, repeat int
	}
	momentOf := func(r *report.Record) moment { return moment{r.Time.UnixNano(), r.Config.Tokens, r.Repeat} }
	old := map[moment]*report.Record{}
	for _, r := range before {
		old[momentOf(r)] = r
	}
	for _, r := range after {
		if reflect.DeepEqual(old[momentOf(r)], r) {
			n++
		}
	}
	return n
}

// explainMissing points from a missing case to a new one that is nearly the
// same, since one changed setting otherwise shows as two unrelated lines.
func (r *Result) explainMissing() {
	var missing, arrived []*Case
	for _, c := range r.Cases {
		if c.After == nil {
			missing = append(missing, c)
		} else if c.Before == nil {
			arrived = append(arrived, c)
		}
	}
	if missing == nil || arrived == nil {
		return
	}
	for _, except := range nearMatches(missing[0].Group.Settings) {
		if len(missing) == 0 {
			return
		}
		twins := map[string]*Case{}
		for _, c := range arrived {
			twins[figures.Key(c.Group.Settings, except...)] = c
		}
		missing = slices.DeleteFunc(missing, func(c *Case) bool {
			twin := twins[figures.Key(c.Group.Settings, except...)]
			if twin != nil {
				c.Reason += "; a new case differs only in " + contrast(c.Group, twin.Group)
			}
			return twin != nil
		})
	}
}

// nearMatches lists the sets of settings in which two cases may differ and still be reported as nearly the
// same, the likeliest first.
func nearMatches(settings []figures.Setting) [][]string {
	hardware := []string{"nixl_backend", "cpu", "gpu", "emulated", "degraded"}
	consequences := slices.Concat(hardware, transportSettings)
	alone, withConsequences := [][]string{hardware}, [][]string{consequences}
	var variables []string
	for _, s := range slices.Backward(settings) {
		alone = append(alone, []string{s.Name})
		withConsequences = append(withConsequences, slices.Concat([]string{s.Name}, dependentSettings[s.Name], consequences))
		if strings.HasPrefix(s.Name, config.EnvPrefix) {
			variables = append(variables, s.Name)
		}
	}
	expertMap := []string{"expert_map", "expert_map_digest", "expert_map_groups", "redundant_experts"}
	return slices.Concat(alone, withConsequences, [][]string{variables, dependentSettings["model"], expertMap})
}

func contrast(was, is *figures.Case) string {
	var changes []string
	for _, d := range otherSettings(was, is, "") {
		changes = append(changes, fmt.Sprintf("%s (%s -> %s)", d.What, d.Old, d.New))
	}
	return strings.Join(changes, ", ")
}

// otherSettings lists the settings in which two cases differ, but for one.
func otherSettings(was, is *figures.Case, except string) (found []Difference) {
	for i, old := range was.Settings {
		if now := is.Settings[i]; now != old && old.Name != except {
			found = append(found, Difference{old.Name, old.Shown(), now.Shown()})
		}
	}
	return found
}
