// Package lists filters and groups lists, and counts and shortens them for messages.
package lists

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Below returns the numbers from 0 to n-1.
func Below(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// Filter returns a new list of the items to keep. It is nil if there are none.
func Filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// GroupBy gathers the items that have the same key. The groups are in the order
// in which their keys first appear.
func GroupBy[T any, Key comparable](items []T, key func(T) Key) (groups [][]T) {
	indexOf := map[Key]int{}
	for _, item := range items {
		k := key(item)
		if _, known := indexOf[k]; !known {
			indexOf[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[indexOf[k]] = append(groups[indexOf[k]], item)
	}
	return groups
}

// AppendNew appends a text unless it is empty or already in the list.
func AppendNew(texts []string, text string) []string {
	if text == "" || slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}

// Shorten keeps the first items. If it leaves any out, it adds one that counts
// them, in a format such as "and %d more".
func Shorten(items []string, most int, format string) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf(format, len(items)-most))
}

// JoinFew joins the first items, and ends with "and 3 more" if it leaves any out.
func JoinFew(items []string, separator string, most int) string {
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], separator), len(items)-most)
}

// Count gives "1 case" or "2 cases". Unlike english.Plural, it puts no commas in the number.
func Count(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }
