package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
	"epbench/internal/sweep"
)

const (
	// mostCombinations bounds the work before exclusions, which config.MaxCases does after them.
	mostCombinations = 10 * config.MaxCases
	mostMeasurements = 1_000_000
)

// A sweepPlan turns a sweep file into cases.
type sweepPlan struct {
	path     string
	given    map[string]setting // by the command line, the environment and the defaults
	cases    []config.Case
	seen     map[string]bool
	warnings []string

	tried, measurements int // against the limits

	exclusions [][]axis
	matched    map[int]bool
}

// readSweep returns the file's cases. The command line and the environment win over it.
func readSweep(c *cli.Context, path string) (cases []config.Case, warnings []string, err error) {
	var names []string
	for _, f := range slices.Concat(measuringFlags(), gateFlags()) {
		names = append(names, f.Names()[0])
	}
	file, err := sweep.Read(path, names)
	if err != nil {
		return nil, nil, err
	}
	s := &sweepPlan{path: path, seen: map[string]bool{}, matched: map[int]bool{}}
	if tooManyValues(file) {
		return nil, nil, s.tooMany()
	}
	if s.given, err = givenSettings(c); err != nil {
		return nil, nil, err
	}
	shared, err := s.sharedAxes(c, file.Settings)
	if err != nil {
		return nil, nil, err
	}
	for _, entries := range file.Exclude {
		axes, err := s.axesOf(entries)
		if err != nil {
			return nil, nil, err
		}
		s.exclusions = append(s.exclusions, axes)
	}
	for _, entries := range file.Matrices {
		axes, err := s.axesOf(entries)
		if err == nil {
			axes, err = s.withGiven(overlay(shared, axes))
		}
		if err == nil {
			err = s.combine(axes, map[string]choice{})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for i, entries := range file.Exclude {
		if !s.matched[i] {
			s.warn(fmt.Sprintf("%s: line %d: the exclusion matches no case", path, entries[0].Line))
		}
	}
	if s.cases == nil {
		return nil, nil, errors.New(path + ": every case is excluded")
	}
	// An engine that lacks an option which the matrix varies gets the same case once for each value.
	shareOptions(s.cases)
	clear(s.seen)
	return slices.DeleteFunc(s.cases, s.isRepeat), s.warnings, nil
}

// isRepeat says whether it has been asked about a case with the same flags before.
func (s *sweepPlan) isRepeat(c config.Case) bool {
	line := strings.Join(c.Flags, "\x00")
	seen := s.seen[line]
	s.seen[line] = true
	return seen
}

// tooManyValues counts the file's values, with its ranges written out, before any is checked.
// Ranges that overlap make few cases, but each of their values would still cost a check.
func tooManyValues(file *sweep.File) bool {
	var count int
	for _, entry := range slices.Concat(file.Settings, slices.Concat(file.Matrices...), slices.Concat(file.Exclude...)) {
		for _, v := range entry.Values {
			values, err := splitList(v.Text)
			count += len(values)
			if err != nil { // It is reported later, with its line.
				count += config.MaxCases
			}
			if count > mostCombinations {
				return true
			}
		}
	}
	return false
}

func (s *sweepPlan) warn(text string) {
	if !slices.Contains(s.warnings, text) {
		s.warnings = append(s.warnings, text)
	}
}

// withGiven adds the command line, the environment and the defaults. An axis keeps its place.
func (s *sweepPlan) withGiven(axes []axis) ([]axis, error) {
	for _, f := range flagsFor(s.given) {
		given, isGiven := s.given[f.name]
		i := slices.IndexFunc(axes, func(a axis) bool { return a.flag.name == f.name })
		if !isGiven || i >= 0 && given.source < fromFile {
			continue
		}
		a := newAxis(f)
		if err := a.add(given, false); err != nil {
			return nil, err
		}
		if i < 0 {
			axes = append(axes, a)
			continue
		}
		axes[i] = a
		if given.source == fromEnvironment { // which is easily forgotten
			s.warn(fmt.Sprintf("%v takes the place of %s in %s", given, f.name, s.path))
		}
	}
	return axes, nil
}

// combine adds a case for each way to choose from the axes. The first varies most slowly.
func (s *sweepPlan) combine(axes []axis, chosen map[string]choice) error {
	if len(axes) == 0 {
		return s.addCase(chosen)
	}
	for _, value := range axes[0].values {
		chosen[axes[0].flag.name] = value
		if err := s.combine(axes[1:], chosen); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweepPlan) addCase(chosen map[string]choice) error {
	s.tried++
	if s.tried > mostCombinations {
		return s.tooMany()
	}
	if s.excludes(chosen) {
		return nil
	}
	settings := map[string]setting{}
	for name, value := range chosen {
		settings[name] = value.setting
	}
	cases, err := casesOf(settings)
	if err != nil {
		return err
	}
	for _, c := range cases {
		if !s.isRepeat(c) { // matrices and ranges may overlap
			s.cases = append(s.cases, c)
			s.measurements += c.Repeat
		}
	}
	if len(s.cases) > config.MaxCases || s.measurements > mostMeasurements {
		return s.tooMany()
	}
	return nil
}

func (s *sweepPlan) tooMany() error {
	return fmt.Errorf("%s: it makes more than the limit of %d cases (%d before exclusions) or %d measurements",
		s.path, config.MaxCases, mostCombinations, mostMeasurements)
}

func (s *sweepPlan) excludes(chosen map[string]choice) (excluded bool) {
	differs := func(a axis) bool {
		value, isSet := chosen[a.flag.name]
		if !isSet { // which is what a switch that is off comes to
			return !a.effects[noEffect]
		}
		return !a.effects[value.effect]
	}
	for i, exclusion := range s.exclusions {
		if !slices.ContainsFunc(exclusion, differs) {
			s.matched[i], excluded = true, true
		}
	}
	return excluded
}
