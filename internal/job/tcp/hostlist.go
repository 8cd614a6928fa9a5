package tcp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const maxHosts = 1 << 16

var errTooManyHosts = fmt.Errorf("it names more than %d hosts", maxHosts)

// expandHostlist lists, in order, the hosts of a Slurm list such as
// "login,rack[1-2]n[08-10,12]".
func expandHostlist(list string) ([]string, error) {
	var hosts []string
	for _, pattern := range splitOutsideBrackets(list) {
		names, err := expandPattern(pattern, maxHosts-len(hosts))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !isHost(name) {
				return nil, fmt.Errorf("%.80q is no host name", name)
			}
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

func splitOutsideBrackets(list string) []string {
	var patterns []string
	start, inside := 0, false
	for i, c := range list {
		switch {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && !inside:
			patterns = append(patterns, list[start:i])
			start = i + 1
		}
	}
	return append(patterns, list[start:])
}

// expandPattern returns at most limit names. The last bracket varies fastest.
func expandPattern(pattern string, limit int) ([]string, error) {
	if limit < 1 {
		return nil, errTooManyHosts
	}
	prefix, rest, found := strings.Cut(pattern, "[")
	if !found {
		return []string{pattern}, nil
	}
	ranges, rest, found := strings.Cut(rest, "]")
	if !found {
		return nil, errors.New("a bracket is not closed")
	}
	numbers, err := expandRanges(ranges, limit)
	if err != nil {
		return nil, err
	}
	suffixes, err := expandPattern(rest, limit/len(numbers))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, number := range numbers {
		for _, suffix := range suffixes {
			names = append(names, prefix+number+suffix)
		}
	}
	return names, nil
}

// expandRanges pads each range's numbers to the width of its first.
func expandRanges(ranges string, limit int) ([]string, error) {
	var numbers []string
	for item := range strings.SplitSeq(ranges, ",") {
		firstText, lastText, isRange := strings.Cut(item, "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.ParseUint(firstText, 10, 63)
		last, lastErr := strconv.ParseUint(lastText, 10, 63)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%.80q is no range", item)
		}
		if last-first >= uint64(limit-len(numbers)) {
			return nil, errTooManyHosts
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(firstText), n))
		}
	}
	return numbers, nil
}
