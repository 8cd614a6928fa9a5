package config

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// EnvPrefix starts the name under which an environment variable is a setting, as in a sweep file.
const EnvPrefix = "env."

// Unset is the value of a variable that is to be removed. No real variable can hold it.
const Unset = "\x00"

// An Env is the changes to the environment of a case's ranks, by the variables' names.
type Env map[string]string

// Values are the variables that are set, or nil if there are none.
func (e Env) Values() map[string]string {
	values := maps.Clone(e)
	maps.DeleteFunc(values, func(_, value string) bool { return value == Unset })
	if len(values) == 0 {
		return nil
	}
	return values
}

// Apply makes the changes in this process. It returns the names of the variables that were
// different before, in order, and the changes that would undo it.
func (e Env) Apply() (changed []string, undo Env) {
	undo = Env{}
	for _, name := range slices.Sorted(maps.Keys(e)) {
		old, wasSet := os.LookupEnv(name)
		if !wasSet {
			old = Unset
		}
		if old == e[name] {
			continue
		}
		changed = append(changed, name)
		undo[name] = old
		// These fail only for names and values that no flag accepts.
		if e[name] == Unset {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, e[name])
		}
	}
	return changed, undo
}

// JoinFlag spells a setting as a word of the command line.
func JoinFlag(name, value string) string {
	variable, isVariable := strings.CutPrefix(name, EnvPrefix)
	switch {
	case !isVariable:
		return "--" + name + "=" + strings.TrimSpace(value)
	case value == Unset:
		return "--unset-env=" + variable
	}
	return "--env=" + variable + "=" + value
}

// SplitFlag undoes JoinFlag.
func SplitFlag(word string) (name, value string) {
	name, value, _ = strings.Cut(strings.TrimPrefix(word, "--"), "=")
	switch name {
	case "unset-env":
		return EnvPrefix + value, Unset
	case "env":
		name, value, _ = strings.Cut(EnvPrefix+value, "=")
	}
	return name, value
}
