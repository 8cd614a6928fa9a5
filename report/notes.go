package report

import (
	"fmt"
	"regexp"
	"slices"

	"epbench/internal/ranges"
)

// mostAlike is how many notes a row gets that differ only in their numbers, as
// when each GPU of a large job has its own count of errors. The record has them all.
const mostAlike = 8

var wordWithDigit = regexp.MustCompile(`\S*\d\S*`)

// newNotes gives those that have not been written under this header.
func (t *Table) newNotes(label string, notes []string) (text string) {
	alike, more := map[string]int{}, 0
	for _, note := range notes {
		if slices.Contains(t.notes, note) {
			continue
		}
		t.notes = append(t.notes, note)
		kind := wordWithDigit.ReplaceAllString(note, "")
		if alike[kind]++; alike[kind] > mostAlike {
			more++
		} else {
			text += comment(label + ranges.Shorten(note))
		}
	}
	if more > 0 {
		text += comment(fmt.Sprintf("%sand %d more like these, which --format=json lists", label, more))
	}
	return text
}
