package report

import (
	"fmt"
	"maps"
	"slices"
)

// workloadLines say what the routing's name does not.
func workloadLines(c Config) (lines []string) {
	if c.Model != "" {
		lines = append(lines, "model "+c.Model)
	}
	if c.Groups > 0 {
		lines = append(lines, fmt.Sprintf("a token picks within %d of %s of experts", c.GroupsChosen, count(c.Groups, "group")))
	}
	if c.TraceDigest != "" {
		lines = append(lines, "trace "+c.TraceDigest)
	}
	return lines
}

// namedLines give the variables that were set for a case's ranks, and the user's labels.
func namedLines(r *Record) []string {
	return append(valuesLine("env:", r.Config.Env), valuesLine("labels:", r.Labels)...)
}

func valuesLine(line string, values map[string]string) []string {
	if len(values) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		line += " " + name + "=" + values[name]
	}
	return []string{line}
}

// imbalanceLines are for the routings that were chosen for their skew.
func imbalanceLines(r *Record) []string {
	if r.Imbalance == 0 || r.Config.Routing == "uniform" || r.World.Ranks == 1 {
		return nil
	}
	return []string{fmt.Sprintf("load imbalance %.2f: the rows that a step's busiest rank receives, over the mean", r.Imbalance)}
}
