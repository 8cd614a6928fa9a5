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

var (
	numberedHost = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)
	digits       = regexp.MustCompile(`\d+`)
	finalNumber  = regexp.MustCompile(`\d+$`)
)

// Hostlist gives each host once, as Slurm takes them. A few are given in full, so that a search
// for a name finds it, and many as ranges. It never leaves a host out.
func Hostlist(hosts []string) string {
	const mostInFull = 8
	shorterFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	hosts = slices.Compact(slices.SortedFunc(slices.Values(hosts), shorterFirst))
	if len(hosts) <= mostInFull {
		return strings.Join(hosts, ",")
	}
	// Slurm 22.05 refuses text after the last bracket, so only names that end in a number become ranges.
	var patterns []string
	for _, alike := range lists.GroupBy(hosts, func(host string) string { return finalNumber.ReplaceAllString(host, "[]") }) {
		patterns = append(patterns, HostRanges(alike))
	}
	return strings.Join(patterns, ",")
}

// HostRanges spells hosts as Slurm does, "gpu[001-004,009],login", so that the
// list can be given to sbatch --exclude.
func HostRanges(hosts []string) string {
	type family struct {
		prefix, suffix string
		width          int
	}
	var families []family
	numbers := map[family][]int{}
	for _, host := range hosts {
		f, number := family{prefix: host}, 0
		if parts := numberedHost.FindStringSubmatch(host); parts != nil {
			f = family{parts[1], parts[3], len(parts[2])}
			number, _ = strconv.Atoi(parts[2])
		}
		if numbers[f] == nil {
			families = append(families, f)
		}
		numbers[f] = append(numbers[f], number)
	}
	var names []string
	for _, f := range families {
		slices.Sort(numbers[f])
		middle := digits.ReplaceAllStringFunc(Spell(numbers[f]), func(number string) string { return fmt.Sprintf("%0*s", f.width, number) })
		if f.width == 0 {
			middle = ""
		} else if len(numbers[f]) > 1 {
			middle = "[" + middle + "]"
		}
		names = append(names, f.prefix+middle+f.suffix)
	}
	return strings.Join(names, ",")
}
