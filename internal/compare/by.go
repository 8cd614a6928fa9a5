package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// LabelPrefix starts a key for By that is one of the user's labels.
const LabelPrefix = "label."

// transportSettings are the settings that can change as a side effect of choosing another transport.
var transportSettings = []string{"transport", "nixl_backend", "fabric", "rows_per_write", "use_etcd", "emulated"}

// SizeSettings are the settings that can change as a side effect of running more ranks.
var SizeSettings = append([]string{"nodes", "experts", "expert_map_groups"}, transportSettings...)

// dependentSettings lists, for each flag, the other settings that change with it.
var dependentSettings = map[string][]string{
	"transport":        transportSettings,
	"nvlink-backend":   transportSettings,
	"engine":           transportSettings,
	"device":           append([]string{"gpu"}, transportSettings...),
	"model":            {"hidden", "topk", "experts", "routing", "groups", "groups_chosen"},
	"routing":          {"groups", "groups_chosen", "trace_digest"},
	"expert-map":       {"expert_map_digest"},
	"experts-per-rank": {"experts"},
	"num-processes":    {"ranks", "experts"},
	"ranks":            SizeSettings,
	"nodes":            append([]string{"ranks", "experts", "expert_map_groups"}, transportSettings...),
}

// sideEffects lists the settings that may differ between some cases only because the key does. A larger job
// can bring another transport, for example, but not if jobs of one size were measured with several.
func sideEffects(key string, cases []*figures.Case) []string {
	dependents := dependentSettings[key]
	switch key {
	case "ranks", "nodes":
		return withoutChosen(dependents, cases)
	case "engine": // Each engine gets only the options that it has.
		return slices.Concat(dependents, withoutChosen([]string{"engine_options"}, cases))
	}
	return dependents
}

// withoutChosen leaves out the settings that vary among cases which agree in all others.
func withoutChosen(dependents []string, cases []*figures.Case) []string {
	var chosen []string
	for _, alike := range lists.GroupBy(cases, func(c *figures.Case) string { return figures.Key(c.Settings, dependents...) }) {
		chosen = append(chosen, figures.Varying(alike)...)
	}
	return slices.DeleteFunc(slices.Clone(dependents), func(name string) bool { return slices.Contains(chosen, name) })
}

func casesOf(arms []*Arm) (cases []*figures.Case) {
	for _, a := range arms {
		cases = append(cases, a.Case)
	}
	return cases
}

// An Arm is the records of one case that have one value of the key.
type Arm struct {
	*figures.Case
	// Key is spelled as in records.
	Key, Value string
}

// Judged gives the records that the arm's verdict rests on.
func (a *Arm) Judged() []*report.Record {
	kept, _ := withoutContended(a.Records)
	return kept
}

// By judges each value of a key against the first that was measured, all else equal. The key is
// the name of a flag or a setting, env.NAME or label.KEY. Records of one run and repeat are pairs.
func By(key string, records []*report.Record, options Options) (*Result, error) {
	options.Strict = false
	arms := armsOf(key, records)
	result := &Result{Options: options, By: key, Arms: arms, New: records}
	for _, group := range comparableGroups(key, arms) {
		result.addGroup(group)
	}
	result.judge()
	if result.compared == 0 && !result.AnyFails() {
		values := map[string]bool{}
		for _, a := range arms {
			values[a.Value] = true
		}
		if len(values) == 1 {
			return nil, fmt.Errorf("it is %s in every record, so there is nothing to compare", arms[0].Value)
		}
		return nil, fmt.Errorf("no two cases differ in that alone; they differ in %s",
			strings.Join(figures.Varying(figures.Group(records)), ", "))
	}
	result.findCrossings()
	return result, nil
}

// armsOf gives the arms in the order of their first records.
func armsOf(key string, records []*report.Record) (arms []*Arm) {
	records = slices.SortedStableFunc(slices.Values(records), func(a, b *report.Record) int { return a.Time.Compare(b.Time) })
	groups := figures.Group(records)
	groupOf := map[*report.Record]*figures.Case{}
	for _, group := range groups {
		for _, r := range group.Records {
			groupOf[r] = group
		}
	}
	type identity struct {
		group *figures.Case
		value string
	}
	known := map[identity]*Arm{}
	for _, r := range records {
		id := identity{groupOf[r], valueOf(key, groupOf[r], r)}
		if known[id] == nil {
			own := &figures.Case{Settings: id.group.Settings, Name: id.group.Name, Label: id.group.Label}
			known[id] = &Arm{own, settingOf(key), id.value}
			arms = append(arms, known[id])
		}
		known[id].Records = append(known[id].Records, r)
	}
	return arms
}

// settingOf is the name that records have for a flag.
func settingOf(key string) string {
	switch {
	case key == "nic":
		return "nics"
	case strings.Contains(key, "."):
		return key
	}
	return strings.ReplaceAll(key, "-", "_")
}

// valueOf prefers what the key was resolved to, and otherwise takes the flag as it was written.
func valueOf(key string, group *figures.Case, r *report.Record) string {
	name := settingOf(key)
	hasName := func(s figures.Setting) bool { return s.Name == name }
	resolved := slices.Concat(group.Settings, figures.Config(r))
	label, isLabel := strings.CutPrefix(key, LabelPrefix)
	variable, isVariable := strings.CutPrefix(key, config.EnvPrefix)
	value := figures.Setting{Name: name}
	switch i := slices.IndexFunc(resolved, hasName); {
	case key == "routing" && r.Config.TraceDigest != "":
		value.Value = r.Config.Routing
	case key == "expert-map" && r.Config.ExpertMapDigest != "":
		value.Value = r.Config.ExpertMap
	case i >= 0:
		value = resolved[i]
	case isLabel:
		value.Value = r.Labels[label]
	case isVariable: // No case set it, but the user's shell may have.
		value.Value = r.System.Settings[variable]
	case key == "experts-per-rank":
		value.Value = strconv.Itoa(r.Config.Experts / max(r.World.Ranks, 1))
	case key == "num-processes":
		value.Value = strconv.Itoa(r.World.Ranks / max(r.World.Tasks, 1))
	default:
		value.Value, _ = splitFlags(r, key)
	}
	return value.Shown()
}

// splitFlags separates the key's value from the other flags of a record's case.
func splitFlags(r *report.Record, key string) (value string, others []string) {
	for _, word := range config.ShellWords(r.Case) {
		name, text := config.SplitFlag(word)
		if name == key {
			value = strings.TrimSpace(value + " " + text)
		} else {
			others = append(others, word)
		}
	}
	return value, others
}

// comparableGroups groups the arms that differ only in the key. Arms match if their other settings are
// equal, or if their other flags are, since a flag can change settings that dependentSettings omits.
func comparableGroups(key string, arms []*Arm) (all [][]*Arm) {
	except := append([]string{settingOf(key)}, sideEffects(key, casesOf(arms))...)
	bySettings, byFlags := map[string]int{}, map[string]int{}
	for _, a := range arms {
		r := a.Records[0]
		_, flags := splitFlags(r, key)
		settings := figures.Key(a.Settings, except...)
		asked := fmt.Sprintf("%q %d %d %s", flags, r.World.Tasks, r.World.Nodes, r.System.CPU)
		hasRoom := func(group int) bool {
			return !slices.ContainsFunc(all[group], func(other *Arm) bool { return other.Value == a.Value })
		}
		group, found := bySettings[settings]
		if !found || !hasRoom(group) {
			group, found = byFlags[asked]
		}
		if !found || !hasRoom(group) {
			group = len(all)
			all = append(all, nil)
		}
		all[group] = append(all[group], a)
		bySettings[settings] = group
		if r.Case != "" {
			byFlags[asked] = group
		}
	}
	return all
}

// addGroup adds a case for each arm, with the first good arm as its baseline. That arm gets a case of its
// own only if it failed or is alone.
func (r *Result) addGroup(group []*Arm) {
	first := group[max(0, slices.IndexFunc(group, func(a *Arm) bool { return len(good(a.Records)) > 0 }))]
	for _, a := range group {
		if a == first && len(group) > 1 && figures.Trouble(a.Records) == "" {
			continue
		}
		if word := settingOf(r.By) + "=" + a.Value; !slices.Contains(strings.Fields(a.Name), word) {
			a.Name += " " + word
			a.Label += " " + word
		}
		c := newCase(a.Case, nil, a.Records)
		c.Arm, c.Against = a.Value, first.Value
		if a != first {
			c.setBaseline(first.Records)
			c.Differences = otherSettings(first.Case, a.Case, settingOf(r.By))
		}
		r.Cases = append(r.Cases, c)
	}
}

// pairedShifts gives the differences between values of the same run and repeat. It gives
// none unless most values have a partner, as when the two sides come from different runs.
func pairedShifts(before, after sample) (shifts []float64) {
	type round struct {
		run    string
		repeat int
	}
	partners := map[round]float64{}
	for i, r := range before.records {
		partners[round{r.Run, r.Repeat}] = before.logs[i]
	}
	for i, r := range after.records {
		if old, found := partners[round{r.Run, r.Repeat}]; found {
			shifts = append(shifts, after.logs[i]-old)
			delete(partners, round{r.Run, r.Repeat})
		}
	}
	if len(shifts) < 2 || 2*len(shifts) <= max(len(before.logs), len(after.logs)) {
		return nil
	}
	return shifts
}
