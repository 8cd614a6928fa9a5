package figures

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/config"
	"epbench/report"
)

// A Case is all the records of one configuration, world and hardware.
type Case struct {
	// Settings are what makes it this case. All cases have the same names in the same order.
	Settings []Setting
	// Name gives the usual settings, and whichever others tell it from the other cases.
	// Label gives only the mode and what tells it from them.
	Name, Label string
	Records     []*report.Record
}

// Group sorts records into cases, in the order of their first good records. A
// record that failed may not know all its hardware, so it joins a case that asked
// for the same. One that could not even be planned is known only by its flags.
func Group(records []*report.Record) (cases []*Case) {
	byIdentity, byRequest, byFlags := map[string]*Case{}, map[string][]*Case{}, map[string][]*Case{}
	for _, failed := range []bool{false, true} {
		for _, r := range records {
			if failed != (r.Status == report.StatusFailed) {
				continue
			}
			asked, ranOn := Request(r), platform(r)
			askedKey := Key(asked)
			identity := askedKey + Key(ranOn)
			c := byIdentity[identity]
			if c == nil && failed {
				c = cmp.Or(firstThatFits(byRequest[askedKey], r), firstThatFits(byFlags[r.Case], r))
			}
			if c == nil {
				c = &Case{Settings: append(asked, ranOn...)}
				cases = append(cases, c)
				byIdentity[identity] = c
				byRequest[askedKey] = append(byRequest[askedKey], c)
			}
			if r.Case != "" && !failed && !slices.Contains(byFlags[r.Case], c) {
				byFlags[r.Case] = append(byFlags[r.Case], c)
			}
			c.Records = append(c.Records, r)
		}
	}
	alignVariables(cases)
	name(cases)
	return cases
}

// alignVariables gives every case a setting for each environment variable that any of them sets.
func alignVariables(cases []*Case) {
	isVariable := func(s Setting) bool { return strings.HasPrefix(s.Name, config.EnvPrefix) }
	names := map[string]bool{}
	for _, c := range cases {
		for _, s := range c.Settings {
			if isVariable(s) {
				names[s.Name] = true
			}
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	for _, c := range cases {
		var variables []Setting
		for _, name := range sorted {
			variables = append(variables, Setting{name, c.Setting(name)})
		}
		others := slices.DeleteFunc(c.Settings, isVariable)
		place := slices.IndexFunc(others, func(s Setting) bool { return s.Name == "ranks" }) // as in Request
		c.Settings = slices.Insert(others, place, variables...)
	}
}

// firstThatFits returns the first case that agrees with all that a failed record knows of its hardware.
func firstThatFits(cases []*Case, failed *report.Record) *Case {
	known := append(platform(failed), Setting{"nodes", strconv.Itoa(failed.World.Nodes)})
	for _, c := range cases {
		differs := func(s Setting) bool {
			value := c.Setting(s.Name)
			return s.Value != "" && value != "" && s.Value != value
		}
		if !slices.ContainsFunc(known, differs) {
			return c
		}
	}
	return nil
}

// Identity is the Key of the settings of a good record's case.
func Identity(r *report.Record) string { return Key(Request(r)) + Key(platform(r)) }

// Key is equal for settings that are equal in all but the names given.
func Key(settings []Setting, except ...string) string {
	var key strings.Builder
	for _, s := range settings {
		if s.Value != "" && !slices.Contains(except, s.Name) {
			key.WriteString(s.Name)
			key.WriteByte('=')
			key.WriteString(s.Value)
			key.WriteByte(0)
		}
	}
	return key.String()
}

// Setting is the value of one of the case's settings.
func (c *Case) Setting(name string) string {
	for _, s := range c.Settings {
		if s.Name == name {
			return s.Value
		}
	}
	return ""
}

// Varying names the settings in which cases differ, in order.
func Varying(cases []*Case) (names []string) {
	if len(cases) == 0 {
		return nil
	}
	for i, first := range cases[0].Settings {
		if slices.ContainsFunc(cases, func(c *Case) bool { return c.Settings[i].Value != first.Value }) {
			names = append(names, first.Name)
		}
	}
	return names
}

// Spell writes the named settings that are set, as "e2e tokens=8 degraded".
func Spell(settings []Setting, names []string) string {
	var words []string
	for _, s := range settings {
		switch {
		case s.Value == "" || s.Value == "false" || !slices.Contains(names, s.Name):
		case s.Name == "mode":
			words = append(words, s.Value)
		case s.Value == "true":
			words = append(words, s.Name)
		default:
			words = append(words, s.Name+"="+s.Value)
		}
	}
	return strings.Join(words, " ")
}

// name sets each case's Name and Label. It compares cases only within a mode, since different modes differ
// in many settings that would add nothing to a name.
func name(cases []*Case) {
	byMode := map[string][]*Case{}
	for _, c := range cases {
		byMode[c.Setting("mode")] = append(byMode[c.Setting("mode")], c)
	}
	telling := slices.DeleteFunc(Varying(cases), func(name string) bool { return name != "transport" })
	for mode, ofMode := range byMode {
		label := slices.Concat(Varying(ofMode), telling, []string{"mode"})
		// The transport says that NIXL was used, so its backend matters only if there are several.
		if !slices.Contains(Varying(slices.DeleteFunc(slices.Clone(ofMode), func(c *Case) bool { return c.Setting("nixl_backend") == "" })), "nixl_backend") {
			label = slices.DeleteFunc(label, func(name string) bool { return name == "nixl_backend" })
		}
		full := append([]string{"transport", "ranks", "emulated", "degraded"}, label...)
		if mode != "pairs" && mode != "ring" {
			full = append(full, "tokens", "hidden", "topk", "experts", "dtype")
		}
		for _, s := range ofMode[0].Settings {
			if s.Name == "engine" || strings.HasPrefix(s.Name, config.EnvPrefix) {
				full = append(full, s.Name)
			}
		}
		for _, c := range ofMode {
			c.Name, c.Label = Spell(c.Settings, full), Spell(c.Settings, label)
		}
	}
}

// Split separates the records whose status is ok from the rest.
func Split(records []*report.Record) (good, bad []*report.Record) {
	for _, r := range records {
		if r.Status == report.StatusOK {
			good = append(good, r)
		} else {
			bad = append(bad, r)
		}
	}
	return good, bad
}
