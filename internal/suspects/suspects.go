// Package suspects works out the fewest nodes, NICs, GPUs and links that explain a record's
// slow or failed paths and its late ranks. Draining a good node is costly and so is keeping a
// bad one, so where the evidence does not decide, the record says that it is inconclusive.
package suspects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/lists"
	"epbench/report"
)

// Judge completes the suspects of a record that is otherwise whole, and says what could hide one.
func Judge(r *report.Record) {
	switch {
	case r.Ring != nil:
		r.Suspects = ofRing(r)
	case len(r.Paths) > 0:
		Explain(r, Evidence{Paths: badPaths(r)})
		noteWeakComparison(r)
	case r.StepMicros != nil && r.Phases == nil && r.Status == report.StatusOK && len(r.Ranks) > 1:
		judgeStep(r)
	}
}

// Judged returns a stored record with its suspects. One that an earlier version wrote has
// none, so a copy of it is judged by what it does hold.
func Judged(stored *report.Record) *report.Record {
	if stored.Suspects != nil || stored.Inconclusive != nil || !namesOnlyItsRanks(stored) {
		return stored
	}
	r := *stored
	if r.Mode == config.ModePairs {
		r.Paths = slices.Clone(r.Paths)
		r.MarkOutliers()
	}
	Judge(&r)
	return &r
}

// namesOnlyItsRanks is false for a record that was damaged or edited.
func namesOnlyItsRanks(r *report.Record) bool {
	exists := func(rank int) bool { return rank >= 0 && rank < len(r.Ranks) }
	if r.Diagnosis != nil && r.Diagnosis.Blame != nil {
		blame := r.Diagnosis.Blame
		if !exists(blame.Rank) || blame.Link != nil && (!exists(blame.Link.From) || !exists(blame.Link.To)) {
			return false
		}
	}
	return !slices.ContainsFunc(r.Paths, func(p report.Path) bool { return !exists(p.From) || !exists(p.To) })
}

// badPaths has each path once: as it failed, or else at the largest size at which it is slow.
func badPaths(r *report.Record) []Path {
	var bad []report.Path
	for _, p := range r.Paths {
		if p.Status != report.StatusOK || p.Outlier != "" {
			bad = append(bad, p)
		}
	}
	slices.SortStableFunc(bad, func(a, b report.Path) int { return cmp.Compare(b.Size, a.Size) })
	var paths []Path
	for _, sizes := range lists.GroupBy(bad, func(p report.Path) report.Link { return report.Link{From: p.From, To: p.To} }) {
		path := Path{From: sizes[0].From, To: sizes[0].To, Detail: sizes[0].Outlier}
		if i := slices.IndexFunc(sizes, func(p report.Path) bool { return p.Status != report.StatusOK }); i >= 0 {
			path.Failed = true
			path.Detail = sizes[i].Status
		}
		paths = append(paths, path)
	}
	return paths
}

// judgeStep adds to what the diagnosis found from the ranks' evidence.
func judgeStep(r *report.Record) {
	d := r.Diagnosis
	if d == nil {
		doubt(r, "no diagnosis was taken, so no rank or link was judged")
		return
	}
	if r.Suspects == nil && r.Inconclusive == nil && d.Blame != nil {
		Explain(r, evidenceOf(d.Blame))
	}
	const enoughToHideOne = 0.2
	if d.Descheduled > enoughToHideOne {
		doubt(r, "ranks waited for their cores over a fifth of the time, which can hide a slow one")
	}
	noteWeakComparison(r)
}

// evidenceOf is all that is left of the ranks' evidence in a record that has no suspects of its own.
func evidenceOf(blame *report.Blame) (e Evidence) {
	_, detail, _ := strings.Cut(blame.Sentence, ": ")
	switch {
	case blame.Cause == report.CauseLate:
		e.Late = []LateRank{{Rank: blame.Rank, Detail: detail}}
	case blame.Link != nil:
		e.Paths = []Path{{From: blame.Link.From, To: blame.Link.To, Detail: detail}}
	}
	return e
}

// noteWeakComparison says where paths had too little to be compared with.
func noteWeakComparison(r *report.Record) {
	switch {
	case r.World.Nodes == 2:
		doubt(r, "with only 2 nodes, a link that is slow both ways has nothing to be compared with")
	case r.Mode == config.ModePairs && len(r.Ranks) == 2:
		doubt(r, "with only 2 ranks, a link that is slow both ways has nothing to be compared with")
	}
	if r.World.Nodes > 1 && len(r.Degraded) > 0 {
		doubt(r, "the run is degraded, so only a path that is several times slower than the rest would show")
	}
	if sizes := r.Config.Sizes; r.Mode == config.ModePairs && len(sizes) > 0 && slices.Max(sizes) < report.BulkSize {
		doubt(r, fmt.Sprintf("messages under %d KiB do not show a link's bandwidth", report.BulkSize>>10))
	}
}

func doubt(r *report.Record, why string) { r.Inconclusive = lists.AppendNew(r.Inconclusive, why) }
