package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/report"
)

// mostPaths bounds a record, which has some 250 bytes for each.
const mostPaths = 1 << 20

func preparePairs(p *plan) error {
	p.Sizes = slices.Compact(slices.Sorted(slices.Values(p.Sizes)))
	ranks := len(p.seats)
	if ranks < 2 {
		return refusal{errors.New("--mode=pairs needs at least 2 ranks; raise --num-processes, or launch more tasks")}
	}
	if paths := ranks * (ranks - 1) * len(p.Sizes); paths > mostPaths {
		return refusal{fmt.Errorf("--mode=pairs on %d ranks would record %d paths, more than the limit of %d; give fewer --sizes, or run fewer ranks on each node",
			ranks, paths, mostPaths)}
	}
	if p.Dump != "" {
		p.warn("--dump writes nothing with --mode=pairs")
	}
	if p.Cache == config.CacheCold {
		p.warn("--cache=cold has no effect with --mode=pairs")
	}
	return nil
}

func fillPairs(_ *plan, r *report.Record, summaries []summary, _ series) error {
	var wrong []report.Path
	for _, s := range summaries {
		var found pairFindings
		if err := json.Unmarshal(s.Detail, &found); err != nil {
			return err
		}
		r.Paths, wrong = append(r.Paths, found.Paths...), append(wrong, found.Wrong...)
	}
	order := func(a, b report.Path) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	}
	slices.SortFunc(r.Paths, order)
	find := func(from, to int, size int64) *report.Path {
		i, _ := slices.BinarySearchFunc(r.Paths, report.Path{From: from, To: to, Size: size}, order)
		return &r.Paths[i]
	}
	for i := range r.Paths {
		if there := &r.Paths[i]; there.From < there.To {
			back := find(there.To, there.From, there.Size)
			there.StallMicros += back.StallMicros
			back.StallMicros = there.StallMicros
		}
	}
	for _, w := range wrong {
		find(w.From, w.To, w.Size).Status = w.Status
	}
	r.MarkOutliers()
	return nil
}
