package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
)

// A source is where a flag's value came from. A later one wins.
type source int

const (
	fromDefault    source = iota
	fromConvention        // a variable that other programs use too
	fromFile              // a sweep's; the setting's name says where in it
	fromEnvironment
	fromCommandLine
)

// A setting is a flag's value as the user gave it.
type setting struct {
	name, value string
	source      source
}

func variableOf(flag string) string {
	return "EPBENCH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// lookUp reads the environment itself, since the library does not say which of
// the two a value came from.
func lookUp(c *cli.Context, name, fallback string) setting {
	for _, level := range c.Lineage() { // a flag may also come before its command
		if level.Command != nil && level.IsSet(name) {
			return setting{name, level.String(name), fromCommandLine}
		}
	}
	if value := os.Getenv(variableOf(name)); value != "" {
		return setting{name, value, fromEnvironment}
	}
	return setting{name, fallback, fromDefault}
}

// lookUpEach gives every value of a flag that may repeat.
func lookUpEach(c *cli.Context, name string) (settings []setting) {
	if s := lookUp(c, name, ""); s.source == fromEnvironment {
		return []setting{s}
	}
	for _, level := range slices.Backward(c.Lineage()) { // some may come before the command
		for _, value := range level.StringSlice(name) {
			settings = append(settings, setting{name, value, fromCommandLine})
		}
	}
	return settings
}

// String spells the setting as the user did, on one line of bounded length.
func (s setting) String() string {
	const longest = 80
	if strings.HasPrefix(s.name, config.EnvPrefix) && s.source > fromFile {
		s.name, s.value, _ = strings.Cut(strings.TrimPrefix(config.JoinFlag(s.name, s.value), "--"), "=")
	}
	value := s.value
	if value == config.Unset {
		value = "null"
	}
	if len(value) > longest {
		value = value[:longest] + "..."
	}
	if quoted := strconv.Quote(value); value == "" || quoted[1:len(quoted)-1] != value {
		value = quoted
	}
	if s.source == fromConvention {
		return s.name + "=" + value
	}
	if s.source == fromFile {
		return s.name + ": " + value
	}
	if s.source == fromEnvironment {
		return variableOf(s.name) + "=" + value
	}
	return "--" + s.name + "=" + value
}

// read parses a flag that is not part of a case.
func read[T any](c *cli.Context, name, fallback string, parser func(string) (T, error)) (T, error) {
	return parse(lookUp(c, name, fallback), parser)
}

func parse[T any](s setting, parser func(string) (T, error)) (T, error) {
	value, err := parser(s.value)
	if err != nil {
		return value, fmt.Errorf("%v: %w", s, err)
	}
	return value, nil
}

// readCases returns every combination of the flags' values.
func readCases(c *cli.Context) ([]config.Case, error) {
	settings, err := givenSettings(c)
	if err != nil {
		return nil, err
	}
	cases, err := casesOf(settings)
	shareOptions(cases)
	return cases, err
}

func givenSettings(c *cli.Context) (map[string]setting, error) {
	settings := map[string]setting{}
	for _, f := range measureFlags {
		s := lookUp(c, f.name, f.fallback)
		if f.takes == repeated {
			var values []string
			for _, each := range lookUpEach(c, f.name) {
				values = append(values, each.value)
			}
			s.value = strings.Join(values, ",")
		}
		if s.value != "" || s.source != fromDefault {
			settings[f.name] = s
		}
	}
	return settings, addVariables(c, settings)
}

func casesOf(settings map[string]setting) ([]config.Case, error) {
	if err := resolveConflicts(settings); err != nil {
		return nil, err
	}
	if err := implyMode(settings); err != nil {
		return nil, err
	}
	if err := foldTimeout(settings); err != nil {
		return nil, err
	}
	cases := []config.Case{{Defaulted: defaulted(settings)}}
	for _, f := range flagsFor(settings) {
		if s, given := settings[f.name]; given {
			var err error
			if cases, err = f.apply(s, cases); err != nil {
				return nil, fmt.Errorf("%v: %w", s, err)
			}
		}
	}
	if cases[0].Dump != "" && cases[0].Verify == config.VerifyOff {
		return nil, errors.New("--dump writes the last checked step, and --verify=off checks none")
	}
	return cases, nil
}

// implyMode lets --test and --plan choose the mode that they belong to, unless --mode is given.
func implyMode(settings map[string]setting) error {
	test, plan := settings["test"], settings["plan"]
	switch {
	case settings["mode"].source != fromDefault:
	case test.source != fromDefault && plan.source != fromDefault:
		return fmt.Errorf("%v is for --mode=control, and %v for --mode=elastic; give --mode", test, plan)
	case test.source != fromDefault:
		settings["mode"] = setting{"mode", config.ModeControl, test.source}
	case plan.source != fromDefault:
		settings["mode"] = setting{"mode", config.ModeElastic, plan.source}
	}
	return nil
}

// resolveConflicts keeps, of two flags that set the same thing, the one from the later source.
func resolveConflicts(settings map[string]setting) error {
	for _, pair := range conflictingFlags {
		a, b := settings[pair[0]], settings[pair[1]]
		switch {
		case a.source > b.source:
			delete(settings, pair[1])
		case a.source < b.source:
			delete(settings, pair[0])
		case a.source != fromDefault:
			return fmt.Errorf("%v and %v set the same thing; give only one", a, b)
		}
	}
	return nil
}

func (f flag) apply(s setting, cases []config.Case) (expanded []config.Case, err error) {
	values := []string{s.value}
	if f.takes == many {
		if values, err = splitList(s.value); err != nil {
			return nil, err
		}
	}
	if len(cases)*len(values) > config.MaxCases {
		return nil, fmt.Errorf("the lists make more than the limit of %d cases", config.MaxCases)
	}
	for _, c := range cases {
		for _, value := range values {
			c := c
			if s.source != fromDefault {
				c.Flags = append(slices.Clip(c.Flags), config.JoinFlag(f.name, value))
			}
			if err := f.set(&c, value); err != nil {
				return nil, err
			}
			expanded = append(expanded, c)
		}
	}
	return expanded, nil
}
