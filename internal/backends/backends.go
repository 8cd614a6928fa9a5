// Package backends holds the tables of engines, devices and transports, and chooses among them. The harness opens all
// three only through these tables.
package backends

import (
	"fmt"
	"slices"
)

// named finds an entry of a table. An unknown name is an error, never a default.
func named[T any](kind string, table []T, name string, nameOf func(T) string) (entry T, err error) {
	i := slices.IndexFunc(table, func(entry T) bool { return nameOf(entry) == name })
	if i < 0 {
		return entry, fmt.Errorf("there is no %s named %q", kind, name)
	}
	return table[i], nil
}
