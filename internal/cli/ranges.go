package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"epbench/internal/config"
)

var (
	rangeStart = regexp.MustCompile(`^\s*\d+\w*\s*\.\.`)
	rangeParts = regexp.MustCompile(`(?i)^(\d+[KMG]?)\.\.(\d+[KMG]?)(?:([x*+])(\d+[KMG]?))?$`)
)

// splitList gives the values of a comma list, with its ranges written out.
func splitList(list string) (values []string, err error) {
	for item := range strings.SplitSeq(list, ",") {
		if !rangeStart.MatchString(item) {
			values = append(values, item)
		} else if values, err = appendRange(values, item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// appendRange takes FIRST..LAST, with xFACTOR or +STEP after it for other steps than +1.
func appendRange(values []string, text string) ([]string, error) {
	parts := rangeParts.FindStringSubmatch(strings.Join(strings.Fields(text), ""))
	if parts == nil {
		return nil, errors.New("a range must be whole numbers, such as 1..8, 1..4096x2 or 128..1024+128")
	}
	first, errFirst := rangeNumber(parts[1])
	last, errLast := rangeNumber(parts[2])
	factor, step, errStep := int64(1), int64(1), error(nil)
	switch parts[3] {
	case "":
	case "+":
		step, errStep = rangeNumber(parts[4])
	default:
		step = 0
		factor, errStep = rangeNumber(parts[4])
	}
	switch {
	case errors.Join(errFirst, errLast, errStep) != nil:
		return nil, errors.New("a range's numbers must be at most 1G")
	case last < first:
		return nil, errors.New("a range must not end below its start")
	case first*factor+step <= first:
		return nil, errors.New("a range must rise with each step: add 1 or more, or multiply by 2 or more from 1 or more")
	}
	for n := first; n <= last; n = n*factor + step {
		if len(values) >= config.MaxCases {
			return nil, fmt.Errorf("the range makes more than the limit of %d values", config.MaxCases)
		}
		values = append(values, strconv.FormatInt(n, 10))
	}
	return values, nil
}

// rangeNumber is small enough that a product of two cannot overflow.
func rangeNumber(text string) (int64, error) {
	n, err := whole(0, 1<<30)(text)
	return int64(n), err
}
