package figures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/lists"
	"epbench/report"
)

// Failure returns the error of the last failed record, or "" if none failed.
func Failure(records []*report.Record) string {
	var count int
	var why string
	for _, r := range records {
		if text := failureOf(r); text != "" {
			count++
			why = text
		}
	}
	if count > 0 && len(records) > 1 {
		return fmt.Sprintf("%d of %d records: %s", count, len(records), why)
	}
	return why
}

// Trouble returns the records' Failure, or else the limits missed by the last record that missed any.
func Trouble(records []*report.Record) string {
	return cmp.Or(Failure(records), strings.Join(LastBad(records).Missed, "; "))
}

// LastBad is the last record that went wrong, or an empty one. It has what its
// ranks printed, and the command that reruns it.
func LastBad(records []*report.Record) *report.Record {
	for _, r := range slices.Backward(records) {
		if failureOf(r) != "" || len(r.Missed) > 0 {
			return r
		}
	}
	return &report.Record{}
}

func failureOf(r *report.Record) string {
	if r.Status != report.StatusOK {
		return cmp.Or(r.Error, r.Status, "no status")
	}
	for _, p := range r.Paths {
		if p.Status != report.StatusOK {
			return fmt.Sprintf("path %d->%d on %s: %s", p.From, p.To, p.Device, p.Status)
		}
	}
	return ""
}

// Mixed says in which versions and tuning variables the good records of one case differ. It is empty if they agree.
func Mixed(records []*report.Record) string {
	good, _ := Split(records)
	if len(good) < 2 {
		return ""
	}
	holders := map[Setting]int{}
	for _, r := range good {
		for _, s := range Software(r) {
			holders[s]++
		}
	}
	values := Values(good, Software)
	var differing []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var held int
		for _, value := range values[name] {
			held += holders[Setting{name, value}]
		}
		if held < len(good) {
			values[name] = append(values[name], "unset")
		}
		if held < len(good)*len(values[name]) {
			differing = append(differing, fmt.Sprintf("%s (%s)", name, strings.Join(values[name], " or ")))
		}
	}
	return strings.Join(differing, ", ")
}

// MixedCases warns of cases whose records are Mixed, once for each kind of difference.
func MixedCases(cases []*Case) (warnings []string) {
	var kinds []string
	names := map[string][]string{}
	for _, c := range cases {
		if kind := Mixed(c.Records); kind != "" {
			if names[kind] == nil {
				kinds = append(kinds, kind)
			}
			names[kind] = append(names[kind], c.Name)
		}
	}
	for _, kind := range kinds {
		warnings = append(warnings, fmt.Sprintf("records that differ in %s are pooled in %s, such as %s",
			kind, lists.Count(len(names[kind]), "case"), names[kind][0]))
	}
	return warnings
}

// Doubts are the records' reasons for being degraded and their warnings, each once.
func Doubts(records []*report.Record) (doubts []string) {
	seen := map[string]bool{}
	add := func(label string, texts []string) {
		for _, text := range texts {
			if !seen[text] {
				seen[text] = true
				doubts = append(doubts, label+text)
			}
		}
	}
	for _, r := range records {
		add("degraded: ", r.Degraded)
		add("warning: ", r.Warnings)
	}
	return doubts
}
