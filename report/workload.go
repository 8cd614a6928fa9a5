package report

import (
	"fmt"
	"maps"
	"slices"

	"epbench/internal/lists"
)

// workloadLines say what the routing's name does not.
func workloadLines(c Config) (lines []string) {
	if c.Model != "" {
		lines = append(lines, "model "+c.Model)
	}
	if c.Groups > 0 {
		lines = append(lines, fmt.Sprintf("a token picks within %d of %s of experts", c.GroupsChosen, lists.Count(c.Groups, "group")))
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

// loadLines follow a record's row. The imbalance is only for a routing that was chosen for its skew, or a map.
func loadLines(r *Record) (lines []string) {
	c := r.Config
	if r.System.Prequantised && r.StepMicros != nil {
		lines = append(lines, c.DType+" is quantised before dispatch, outside the clock")
	}
	if c.ExpertMap != "" {
		line := fmt.Sprintf("expert map %s, with %s", c.ExpertMap, lists.Count(c.RedundantExperts, "redundant expert"))
		if c.ExpertMapGroups > 0 {
			line += fmt.Sprintf("; each of %d groups is on one node", c.ExpertMapGroups)
		}
		lines = append(lines, line)
	}
	if r.Imbalance > 0 && r.World.Ranks > 1 && (c.Routing != "uniform" || c.ExpertMap != "") {
		line := fmt.Sprintf("load imbalance %.2f: the rows that a step's busiest rank receives, over the mean", r.Imbalance)
		if r.ImbalanceWithoutMap > 0 {
			line += fmt.Sprintf("; %.2f without the map", r.ImbalanceWithoutMap)
		}
		lines = append(lines, line)
	}
	if r.ForwardMicros > 0 && r.Status == StatusOK {
		lines = append(lines, fmt.Sprintf("forward pass %.1f us: dispatch and combine in %s", r.ForwardMicros, lists.Count(r.MoELayers, "MoE layer")))
	}
	return lines
}
