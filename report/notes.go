package report

import (
	"fmt"
	"regexp"
	"strings"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// mostAlike is how many notes a row gets that differ only in their numbers, as
// when each GPU of a large job has its own count of errors. The record has them all.
const mostAlike = 8

var wordWithDigit = regexp.MustCompile(`\S*\d\S*`)

// noteLines give the reasons to doubt a record's figures.
func noteLines(r *Record) []string {
	hosts := map[string]bool{}
	for _, rank := range r.Ranks {
		hosts[rank.Host] = true
	}
	return append(labelled("degraded: ", foldHosts(r.Degraded, hosts)), labelled("warning: ", foldHosts(r.Warnings, hosts))...)
}

func labelled(label string, notes []string) (lines []string) {
	for _, note := range notes {
		lines = append(lines, label+ranges.Shorten(note))
	}
	return lines
}

var onHost = regexp.MustCompile(`\bon ([\w.-]*\w)`)

// foldHosts makes one note of those that differ only in the host that they name after "on".
func foldHosts(notes []string, hosts map[string]bool) (folded []string) {
	type parts struct{ before, host, after string }
	var all []parts
	for _, note := range notes {
		if at := onHost.FindStringSubmatchIndex(note); at != nil && hosts[note[at[2]:at[3]]] {
			all = append(all, parts{note[:at[2]], note[at[2]:at[3]], note[at[3]:]})
		} else {
			all = append(all, parts{before: note})
		}
	}
	for _, group := range lists.GroupBy(all, func(p parts) parts { return parts{before: p.before, after: p.after} }) {
		var names []string
		for _, p := range group {
			names = append(names, p.host)
		}
		folded = append(folded, group[0].before+briefHosts(names)+group[0].after)
	}
	return folded
}

// newNotes gives the lines that this run has not had yet.
func (t *Table) newNotes(lines []string) (fresh []string) {
	alike := map[string]int{}
	var omitted []string
	for _, line := range lines {
		if t.notes[line] {
			continue
		}
		t.notes[line] = true
		kind := wordWithDigit.ReplaceAllString(line, "")
		alike[kind]++
		if alike[kind] > mostAlike {
			omitted = append(omitted, line)
		} else {
			fresh = append(fresh, line)
		}
	}
	if omitted != nil {
		label, _, _ := strings.Cut(omitted[0], ":")
		fresh = append(fresh, fmt.Sprintf("%s: and %d more like these, which --format=json lists", label, len(omitted)))
	}
	return fresh
}
