package config

import (
	"crypto/sha256"
	"fmt"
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

// Source is the text of a program. It prints as its digest, so that cases which hold one stay cheap to compare.
type Source string

func (s Source) String() string {
	if s == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(s))
	return fmt.Sprintf("sha256:%x", digest[:8])
}
