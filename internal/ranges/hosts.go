package ranges

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/lists"
)

// mostPlainHosts is how many hosts are listed in full, so that a search for a name finds it.
const mostPlainHosts = 8

var (
	numberedName = regexp.MustCompile(`^(.*?)(\d{1,9})$`)
	number       = regexp.MustCompile(`\d+`)
)

// A hostName is a name split before the number that it ends in. Digits is 0 if there is none.
type hostName struct {
	prefix         string
	digits, number int
}

func splitHostName(name string) hostName {
	parts := numberedName.FindStringSubmatch(name)
	if parts == nil {
		return hostName{prefix: name}
	}
	value, _ := strconv.Atoi(parts[2]) // nine digits always fit
	return hostName{parts[1], len(parts[2]), value}
}

func compareHostNames(a, b string) int {
	x, y := splitHostName(a), splitHostName(b)
	return cmp.Or(cmp.Compare(x.prefix, y.prefix), cmp.Compare(x.digits, y.digits), cmp.Compare(x.number, y.number))
}

// Hostlist gives each host once, as Slurm takes them: "n2,n10", or "n[01-12,15]" if there are many.
// It never leaves a host out.
func Hostlist(hosts []string) string {
	hosts = slices.Compact(slices.SortedFunc(slices.Values(hosts), compareHostNames))
	if len(hosts) <= mostPlainHosts {
		return strings.Join(hosts, ",")
	}
	var patterns []string
	for _, alike := range lists.GroupBy(hosts, withoutNumber) {
		if len(alike) == 1 {
			patterns = append(patterns, alike[0])
			continue
		}
		var numbers []int
		for _, name := range alike {
			numbers = append(numbers, splitHostName(name).number)
		}
		form := splitHostName(alike[0])
		padded := number.ReplaceAllStringFunc(Spell(numbers), func(n string) string { return fmt.Sprintf("%0*s", form.digits, n) })
		patterns = append(patterns, form.prefix+"["+padded+"]")
	}
	return strings.Join(patterns, ",")
}

func withoutNumber(name string) hostName {
	form := splitHostName(name)
	form.number = 0
	return form
}
