package compare

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/figures"
	"epbench/report"
)

// match pairs the two sides' records by case.
func (r *Result) match() {
	// Copies give each record one side, even if a set is compared with itself.
	all, isOld := slices.Concat(r.Old, r.New), map[*report.Record]bool{}
	for i, record := range r.Old {
		all[i] = new(*record)
		isOld[all[i]] = true
	}
	healthy := map[string]bool{}
	for _, group := range figures.Group(all) {
		first := group.Records[0]
		c := &Case{Group: group, Name: group.Name, Mode: first.Mode, Config: first.Config, World: first.World}
		for _, record := range group.Records {
			if !isOld[record] {
				c.After = append(c.After, record)
				if record.Status != report.StatusFailed {
					c.Config, c.World = record.Config, record.World
				}
			} else if record.Status == report.StatusOK {
				c.Before = append(c.Before, record)
			}
		}
		if c.Before != nil && c.After != nil && group.Setting("degraded") == "" {
			healthy[figures.Key(group.Settings, "degraded")] = true
		}
		r.Cases = append(r.Cases, c)
	}
	// A baseline's failure, or its one throttled repeat, is not something to miss every night after.
	cases := len(r.Cases)
	r.Cases = slices.DeleteFunc(r.Cases, func(c *Case) bool {
		return c.After == nil && (c.Before == nil || healthy[figures.Key(c.Group.Settings, "degraded")])
	})
	r.leftOut = cases - len(r.Cases)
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
	// Other hardware is the likeliest cause, and may change several settings.
	allowances := [][]string{{"nixl_backend", "cpu", "gpu", "emulated", "degraded"}}
	for _, s := range slices.Backward(missing[0].Group.Settings) {
		allowances = append(allowances, []string{s.Name})
	}
	for _, except := range allowances {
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

func contrast(was, is *figures.Case) string {
	var changes []string
	for i, s := range was.Settings {
		if now := is.Settings[i].Value; now != s.Value {
			changes = append(changes, fmt.Sprintf("%s (%s -> %s)", s.Name, orUnset(s.Value), orUnset(now)))
		}
	}
	return strings.Join(changes, ", ")
}
