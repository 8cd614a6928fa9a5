package figures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/config"
	"epbench/internal/lists"
	"epbench/report"
)

// leadingColumns come first, in this order. The others follow by name, and lastColumns end the row.
var (
	leadingColumns = []string{"engine", "protocol", "model", "routing", "ranks", "nodes"}
	lastColumns    = []string{"run", "repeat", "record"}
)

// tieBreakers get a column only where rows would otherwise look alike. They follow from other settings, or are no settings.
var tieBreakers = []string{
	"groups", "groups_chosen", "trace_digest", "expert_map_groups", "expert_map_digest", "nixl_backend", "run", "repeat", "record",
}

// columnOfFlag names the columns that are not called as their flags are.
var columnOfFlag = map[string]string{"num-processes": "ranks", "experts-per-rank": "experts", "engine-option": "engine_options", "nic": "nics"}

// A row holds the values that could tell a row of a table from the others, by name. It lacks those that are not set.
type row map[string]string

// ColumnsOfCases gives a table's column for each setting that varies between cases that are yet to be measured.
func ColumnsOfCases(cases []config.Case) []report.Column {
	var rows []row
	byName := map[string]row{}
	for _, c := range cases {
		asked := row{"mode": c.Mode}
		for _, flag := range c.FlagsWithout("mode", "repeat", "timeout", "dump", "max-p99", "min-bandwidth") {
			name, value := config.SplitFlag(flag)
			if !strings.HasPrefix(name, config.EnvPrefix) {
				name = cmp.Or(columnOfFlag[name], strings.ReplaceAll(name, "-", "_"))
			}
			if value != config.Unset {
				asked[name] = cmp.Or(value, `""`)
			}
		}
		// These show settings that another may change: a model has its own routing, and untimed work needs a barrier.
		if c.Defaulted.Routing && c.Model != "" {
			asked["routing"] = c.Model
		}
		asked["sync"] = config.SyncNone
		if c.LinesUp() {
			asked["sync"] = config.SyncBarrier
		}
		// A record shows what auto came to, which another case may have named.
		for name, value := range map[string]string{"transport": c.Transport, "device": c.Device, "fabric": c.Fabric, "nixl_backend": c.NIXLBackend} {
			asked[name+"_choice"] = "named"
			if value == config.Auto {
				asked[name+"_choice"] = config.Auto
			}
		}
		byName[c.Name()] = asked
		rows = append(rows, asked)
		if c.Repeat > 1 {
			last := maps.Clone(asked)
			last["repeat"] = strconv.Itoa(c.Repeat - 1)
			rows = append(rows, last)
		}
	}
	// A record says what a setting came to. Only the case knows the flags that records do not keep.
	return varyingColumns(rows, func(r *report.Record, name string) string { return cmp.Or(rowOf(r)[name], byName[r.Case][name]) })
}

// ColumnsOfRecords gives a table's column for each setting that varies between stored records.
func ColumnsOfRecords(records []*report.Record) []report.Column {
	rows := make([]row, len(records))
	byRecord := map[*report.Record]row{}
	for i, r := range records {
		rows[i] = rowOf(r)
		rows[i]["record"] = strconv.Itoa(i + 1)
		byRecord[r] = rows[i]
	}
	all := varyingColumns(rows, func(r *report.Record, name string) string { return byRecord[r][name] })
	columns := slices.DeleteFunc(slices.Clone(all), func(c report.Column) bool { return slices.Contains(tieBreakers, c.Name) })
	distinct := countDistinct(rows, columns)
	for _, c := range all {
		if !slices.Contains(tieBreakers, c.Name) {
			continue
		}
		if more := countDistinct(rows, append(columns, c)); more > distinct {
			columns = append(columns, c)
			distinct = more
		}
	}
	return columns
}

func rowOf(r *report.Record) row {
	values := row{
		"mode": r.Mode, "ranks": strconv.Itoa(r.World.Ranks), "nodes": strconv.Itoa(r.World.Nodes), "nixl_backend": r.System.NIXLBackend,
		"version": r.Version, "commit": r.Commit, "run": r.Run, "repeat": strconv.Itoa(r.Repeat),
	}
	for _, s := range Config(r) {
		if s.Value != "" {
			values[s.Name] = s.Value
		}
	}
	if c := r.Config; c.Groups > 0 {
		values["routing"] = fmt.Sprintf("%s:%d:%d", c.Routing, c.Groups, c.GroupsChosen)
	}
	for name, value := range r.Config.Env {
		values[config.EnvPrefix+name] = cmp.Or(value, `""`)
	}
	for name, value := range r.Labels {
		values["label."+name] = cmp.Or(value, `""`)
	}
	return values
}

// varyingColumns compares rows only with those that have the same titles, since other modes have other settings.
func varyingColumns(rows []row, valueOf func(r *report.Record, name string) string) (columns []report.Column) {
	modes := map[string][]string{}
	widths := map[string]int{}
	for _, group := range lists.GroupBy(rows, layoutOf) {
		var groupModes []string
		names := map[string]bool{}
		for _, values := range group {
			groupModes = lists.AppendNew(groupModes, values["mode"])
			for name := range values {
				names[name] = true
			}
		}
		for name := range names {
			if !slices.ContainsFunc(group, func(values row) bool { return values[name] != group[0][name] }) {
				continue
			}
			modes[name] = append(modes[name], groupModes...)
			for _, values := range group {
				widths[name] = max(widths[name], len(Setting{name, values[name]}.Shown()))
			}
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(modes), compareColumns) {
		columns = append(columns, report.Column{
			Name: name, Modes: modes[name], Width: widths[name],
			Value: func(r *report.Record) string { return Setting{name, valueOf(r, name)}.Shown() },
		})
	}
	return columns
}

// layoutOf is the same for the modes that share their titles.
func layoutOf(values row) string {
	if mode := values["mode"]; mode != config.ModeDispatch && mode != config.ModeCombine {
		return mode
	}
	return config.ModeE2E
}

func compareColumns(a, b string) int {
	place := func(name string) int {
		if i := slices.Index(leadingColumns, name); i >= 0 {
			return i - len(leadingColumns)
		}
		return 1 + slices.Index(lastColumns, name)
	}
	return cmp.Or(cmp.Compare(place(a), place(b)), strings.Compare(a, b))
}

// countDistinct counts the rows that differ in their mode or in one of the columns.
func countDistinct(rows []row, columns []report.Column) int {
	seen := map[string]bool{}
	for _, values := range rows {
		cells := []string{values["mode"]}
		for _, c := range columns {
			cells = append(cells, values[c.Name])
		}
		seen[fmt.Sprintf("%q", cells)] = true
	}
	return len(seen)
}
