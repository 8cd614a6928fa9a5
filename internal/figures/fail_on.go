package figures

import (
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/report"
)

// conditions are what --fail-on takes. Each says how a record meets it, and is empty if it does not.
var conditions = []struct {
	name string
	find func(*report.Record) string
}{
	{"suspect", func(r *report.Record) string { return report.SuspectSentence(r) }},
	{"unstable", (*report.Record).StallSentence},
	{"degraded", func(r *report.Record) string { return lists.JoinFew(r.Degraded, "; ", 3) }},
}

// Conditions lists the values of --fail-on.
func Conditions() (names []string) {
	for _, c := range conditions {
		names = append(names, c.name)
	}
	return names
}

// FailsOn has a line for each of the named conditions that a record meets.
func FailsOn(r *report.Record, names []string) (met []string) {
	for _, c := range conditions {
		if !slices.Contains(names, c.name) {
			continue
		}
		if how := c.find(r); how != "" {
			met = append(met, fmt.Sprintf("--fail-on=%s: %s", c.name, how))
		}
	}
	return met
}
