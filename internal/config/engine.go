package config

import (
	"maps"
	"slices"
)

// DefaultPython is the interpreter of the engines that run in Python, unless --python names another.
const DefaultPython = "python3"

// SpellOptions gives the values of --engine-option as KEY=VALUE, in the order of their keys.
func (c Case) SpellOptions() (options []string) {
	for _, key := range slices.Sorted(maps.Keys(c.EngineOptions)) {
		options = append(options, key+"="+c.EngineOptions[key])
	}
	return options
}
