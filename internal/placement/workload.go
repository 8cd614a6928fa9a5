package placement

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/workload"
	"epbench/internal/workload/trace"
)

// chooseWork fits the flags, the model and the trace to the ranks. All tasks call
// it together, and only task 0 reads any file.
func (p *Placement) chooseWork() (err error) {
	shaped := p.Asked // with what the model and the trace add
	var model workload.Model
	if shaped.Model != "" {
		if model, err = p.Cluster.model(shaped.Model); err == nil {
			shaped, err = shaped.WithModel(model)
		}
		if err != nil {
			return fmt.Errorf("--model=%s: %w", p.Asked.Model, err)
		}
	}
	p.Shaped = shaped
	for _, text := range model.Warnings {
		p.warn(text)
	}
	p.MoELayers = len(model.MoELayers)
	p.Resolved.Model = shaped.Model
	p.Resolved.Routing = shaped.Routing
	if shaped.Routing.Kind == workload.Traced {
		return p.replay(shaped, model)
	}
	p.Resolved.Work, err = shaped.Workload(len(p.Ranks))
	if err != nil && shaped.Defaulted.Routing && shaped.Routing.Kind == workload.Grouped {
		p.warn("the model's groups cannot hold a token's picks in this shape, so the routing is uniform")
		shaped.Routing = workload.Rule{Kind: workload.Uniform}
		p.Resolved.Routing = shaped.Routing
		p.Resolved.Work, err = shaped.Workload(len(p.Ranks))
	}
	if err != nil {
		return err
	}
	return p.mapExperts(shaped, model, traceFile{}, nil)
}

func (c *Cluster) model(name string) (workload.Model, error) {
	if preset, found := workload.Preset(name); found {
		return preset, nil
	}
	return fromTask0(c, fmt.Sprint("model ", name), func(func()) ([]workload.Model, error) {
		model, err := workload.ReadModel(name)
		return slices.Repeat([]workload.Model{model}, c.Task.Count), err
	})
}

// A traceOpener runs on task 0 alone.
type traceOpener func(progress func()) (*trace.Trace, error)

// replay gives each of this task's ranks its excerpt of the trace.
func (p *Placement) replay(shaped config.Case, model workload.Model) error {
	c := p.Cluster
	file := traceFile{p.Resolved.Routing.File, shaped.Expected(model, len(p.Ranks))}
	facts, err := fromTask0(c, fmt.Sprint("facts ", file), func(progress func()) ([]trace.Facts, error) {
		t, err := c.files.open(file, progress)
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]trace.Facts{t.Facts}, c.Task.Count), nil
	})
	if err == nil {
		shaped, err = shaped.WithTrace(facts)
	}
	if err != nil {
		return fmt.Errorf("--routing=%v: %w", p.Resolved.Routing, err)
	}
	p.Shaped = shaped
	if p.Resolved.Work, err = shaped.Workload(len(p.Ranks)); err != nil {
		return err
	}
	reopen := func(progress func()) (*trace.Trace, error) {
		t, err := c.files.open(file, progress)
		if err == nil && (t.Digest != facts.Digest || t.Changed()) {
			return nil, errors.New("has changed since the run began")
		}
		return t, err
	}
	if err := p.mapExperts(shaped, model, file, reopen); err != nil {
		return err
	}
	if facts.HasMap {
		p.warnOfUnusedMap()
	}

	samples, _ := shaped.Samples()
	steps := p.Asked.Warmup + samples + 2 // with a checked one at each end
	key := fmt.Sprint("cut ", p.mapKey(shaped, file), p.Resolved.Work.Shape, shaped.Drop, steps, p.RanksByTask)
	c.files.keepOnlyCut(key)
	cut, err := fromTask0(c, key, func(progress func()) ([]workload.Cut, error) {
		t, err := reopen(progress)
		if err != nil {
			return nil, err
		}
		whole, err := p.Resolved.Work.Cut(t, steps, p.Resolved.NodeOf, progress)
		return splitCut(whole, p.RanksByTask), err
	})
	if err != nil {
		return fmt.Errorf("--routing=%v: %w", p.Resolved.Routing, err)
	}
	p.Resolved.Work.Replay = cut.Replay
	p.TraceDigest = facts.Digest
	first := slices.IndexFunc(p.Ranks, func(rank Rank) bool { return rank.Task == c.Task.Index })
	for i, excerpt := range cut.Excerpts {
		p.Ranks[first+i].Excerpt = excerpt
	}
	for _, text := range slices.Concat(facts.Warnings, cut.Warnings) {
		p.warn(text)
	}
	return nil
}

// splitCut leaves each task the excerpts of its own ranks.
func splitCut(whole workload.Cut, ranksByTask []int) []workload.Cut {
	cuts := slices.Repeat([]workload.Cut{whole}, len(ranksByTask))
	for task, left := 0, whole.Excerpts; len(left) > 0; task++ {
		cuts[task].Excerpts = left[:ranksByTask[task]]
		left = left[ranksByTask[task]:]
	}
	return cuts
}
