package cli

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
	"epbench/internal/sweep"
)

// An axis is the values that a sweep gives one flag.
type axis struct {
	flag    flag
	values  []choice
	effects map[effect]bool
}

type choice struct {
	setting
	effect effect
}

// An effect is a hash of what a value does to an empty case. It is the same for
// all spellings of the value, such as FP8 and fp8, or 0.5 and .50.
type effect uint64

var (
	effectSeed = maphash.MakeSeed()
	noEffect   = effectOf(config.Case{})
)

func effectOf(c config.Case) effect { return effect(maphash.String(effectSeed, fmt.Sprintf("%#v", c))) }

func newAxis(f flag) axis { return axis{flag: f, effects: map[effect]bool{}} }

// add checks a value. A comma list is many values if the flag takes it so, and
// in a matrix a range is many values of any flag.
func (a *axis) add(s setting, inMatrix bool) (err error) {
	texts := []string{s.value}
	if a.flag.takes == many || inMatrix && rangeStart.MatchString(s.value) && !strings.Contains(s.value, ",") {
		if texts, err = splitList(s.value); err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
	}
	for _, text := range texts {
		var c config.Case
		s.value = text
		if len(a.values) == config.MaxCases {
			return fmt.Errorf("%v: more than the limit of %d values", s, config.MaxCases)
		}
		if err := a.flag.set(&c, text); err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
		if text == config.Unset { // An exclusion of null also matches a case that never sets the variable.
			a.effects[noEffect] = true
		}
		if e := effectOf(c); !a.effects[e] {
			a.effects[e], a.values = true, append(a.values, choice{s, e})
		}
	}
	return nil
}

func (s *sweepPlan) settingOf(flag string, v sweep.Value) setting {
	return setting{fmt.Sprintf("%s: line %d: %s", s.path, v.Line, flag), v.Text, fromFile}
}

func caseFlag(name string) (flag, bool) {
	if strings.HasPrefix(name, config.EnvPrefix) {
		return variableFlag(name), true
	}
	if i := slices.IndexFunc(measureFlags, func(f flag) bool { return f.name == name }); i >= 0 {
		return measureFlags[i], true
	}
	return flag{}, false
}

// axesOf reads a matrix or an exclusion.
func (s *sweepPlan) axesOf(entries []sweep.Entry) (axes []axis, err error) {
	for _, entry := range entries {
		f, known := caseFlag(entry.Flag)
		if !known {
			return nil, fmt.Errorf("%s: line %d: %s is for the whole run, and belongs under settings", s.path, entry.Line, entry.Flag)
		}
		a := newAxis(f)
		for _, v := range entry.Values {
			if err := a.add(s.settingOf(f.name, v), true); err != nil {
				return nil, err
			}
		}
		axes = append(axes, a)
	}
	return axes, nil
}

// sharedAxes reads the settings, where a list is what a comma list is on the
// command line. It hands those for the whole run, such as output, to the context.
func (s *sweepPlan) sharedAxes(c *cli.Context, entries []sweep.Entry) (axes []axis, err error) {
	for _, entry := range entries {
		if f, known := caseFlag(entry.Flag); known {
			axes = append(axes, newAxis(f))
			err = axes[len(axes)-1].add(s.settingOf(f.name, sweep.Value{Text: entry.Whole, Line: entry.Line}), false)
			if err != nil && len(entry.Values) > 1 && f.takes != many {
				err = fmt.Errorf("%w; to measure each of a list, put it under matrix", err)
			}
		} else if lookUp(c, entry.Flag, "").source == fromDefault {
			for i := 0; i < len(entry.Values) && err == nil; i++ {
				err = c.Set(entry.Flag, entry.Values[i].Text)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return axes, nil
}

// overlay lets later axes replace earlier ones of the same flag, or of a flag that conflicts with it.
func overlay(earlier, later []axis) []axis {
	return append(slices.DeleteFunc(slices.Clone(earlier), func(a axis) bool {
		return slices.ContainsFunc(later, func(b axis) bool {
			x, y := a.flag.name, b.flag.name
			return x == y || slices.Contains(conflictingFlags, [2]string{x, y}) || slices.Contains(conflictingFlags, [2]string{y, x})
		})
	}), later...)
}
