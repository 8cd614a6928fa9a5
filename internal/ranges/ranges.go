// Package ranges shortens lists of ranks and CPUs.
package ranges

import (
	"fmt"
	"strings"
)

// Spell gives sorted numbers as "0-3,8".
func Spell(numbers []int) string {
	var runs []string
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		run := fmt.Sprint(numbers[start])
		if end > start {
			run += fmt.Sprint("-", numbers[end])
		}
		runs = append(runs, run)
		start = end + 1
	}
	return strings.Join(runs, ",")
}
