package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"epbench/internal/lists"
)

// workloadLines say what the routing's name does not. They name the model or the routing if that varies.
func (t *Table) workloadLines(c Config) (lines []string) {
	var subject string
	if t.varies("model") && c.Model != "" {
		subject = "model " + c.Model + ": "
	} else if t.varies("routing") {
		subject = "routing " + c.Routing + ": "
	}
	if c.Drop > 0 && t.varies("model") && !t.varies("drop") {
		lines = append(lines, fmt.Sprintf("%sdrop %g", subject, c.Drop))
	}
	if c.Groups > 0 && !t.varies("routing") { // Its column has the groups otherwise.
		lines = append(lines, fmt.Sprintf("%sa token picks within %d of %s of experts", subject, c.GroupsChosen, lists.Count(c.Groups, "group")))
	}
	if c.TraceDigest != "" {
		lines = append(lines, subject+"trace digest "+c.TraceDigest)
	}
	return lines
}

// namedLines give the variables that were set for a case's ranks, and the user's labels, but for those that have a column.
func (t *Table) namedLines(r *Record) (lines []string) {
	list := func(title, prefix string, values map[string]string) (line string) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !t.varies(prefix + name) {
				line = cmp.Or(line, title) + " " + name + "=" + values[name]
			}
		}
		return line
	}
	lines = lists.AppendNew(lines, list("env:", "env.", r.Config.Env))
	return lists.AppendNew(lines, list("labels:", "label.", r.Labels))
}

// loadLines follow a record's row. The imbalance is only for a routing that was chosen for its skew, or a map.
func loadLines(r *Record) (lines []string) {
	c := r.Config
	if r.System.Prequantised && r.StepMicros != nil {
		lines = append(lines, c.DType+" is quantised before dispatch, which is not timed")
	}
	if c.ExpertMap != "" {
		line := fmt.Sprintf("expert map %s, with %s", c.ExpertMap, lists.Count(c.RedundantExperts, "redundant expert"))
		if c.ExpertMapGroups > 0 {
			line += fmt.Sprintf("; each of %d groups is on one node", c.ExpertMapGroups)
		}
		lines = append(lines, line)
	}
	if r.Imbalance > 0 && r.World.Ranks > 1 && (c.Routing != "uniform" || c.ExpertMap != "") {
		line := fmt.Sprintf("load imbalance %.2f: the busiest rank's received rows divided by the mean", r.Imbalance)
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
