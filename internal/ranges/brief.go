package ranges

import (
	"fmt"
	"regexp"
	"strings"
)

// mostRuns is how many a list keeps when it is shortened.
const mostRuns = 8

var longList = regexp.MustCompile(fmt.Sprintf(`\d+(-\d+)?(,\d+(-\d+)?){%d,}`, mostRuns+2))

// Brief is Spell for a message, which must stay one line in a job of any size.
func Brief(numbers []int) string { return Shorten(Spell(numbers)) }

// Shorten ends each long list that Spell put in a text with "and 248 more".
func Shorten(text string) string {
	return longList.ReplaceAllStringFunc(text, func(list string) string {
		runs := strings.Split(list, ",")
		return fmt.Sprintf("%s and %d more", strings.Join(runs[:mostRuns], ","), Count(strings.Join(runs[mostRuns:], ",")))
	})
}

// Count says how many numbers are in a list that Spell made.
func Count(list string) (count int) {
	for run := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		var first, last int
		_, _ = fmt.Sscanf(run, "%d-%d", &first, &last) // A lone number leaves last at 0.
		count += max(last-first, 0) + 1
	}
	return count
}
