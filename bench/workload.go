package bench

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/workload"
	"epbench/internal/workload/trace"
	"epbench/report"
)

// chooseWork fits the flags, the model and the trace to the seated ranks. All
// tasks call it together, and only task 0 reads any file.
func (p *plan) chooseWork() (err error) {
	var model workload.Model
	if p.Model != "" {
		if model, err = p.cluster.model(p.Model); err == nil {
			p.Case, err = p.WithModel(model)
		}
		if err != nil {
			return fmt.Errorf("--model=%s: %w", p.Model, err)
		}
	}
	if p.Routing.Kind == workload.Traced {
		return p.replay(p.Expected(model, len(p.seats)))
	}
	p.Work, err = p.Workload(len(p.seats))
	if err != nil && p.Defaulted.Routing && p.Routing.Kind == workload.Grouped {
		p.warn("the model's groups cannot hold a token's picks in this shape, so the routing is uniform")
		p.Routing = workload.Rule{Kind: workload.Uniform}
		p.Work, err = p.Workload(len(p.seats))
	}
	return err
}

func (c *cluster) model(name string) (workload.Model, error) {
	if preset, found := workload.Preset(name); found {
		return preset, nil
	}
	return fromTask0(c, fmt.Sprint("model ", name), func(func()) ([]workload.Model, error) {
		model, err := workload.ReadModel(name)
		return slices.Repeat([]workload.Model{model}, c.task.Count), err
	})
}

// replay gives each of this task's seats its excerpt of the trace.
func (p *plan) replay(expected trace.Expected) error {
	c, file := p.cluster, traceFile{p.Routing.File, expected}
	facts, err := fromTask0(c, fmt.Sprint("facts ", file), func(progress func()) ([]trace.Facts, error) {
		t, err := c.files.open(file, progress)
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]trace.Facts{t.Facts}, c.task.Count), nil
	})
	if err == nil {
		p.Case, err = p.WithTrace(facts)
	}
	if err != nil {
		return fmt.Errorf("--routing=%v: %w", p.Routing, err)
	}
	if p.Work, err = p.Workload(len(p.seats)); err != nil {
		return err
	}

	samples, _ := p.Samples()
	steps := p.Warmup + samples + 2 // with a checked one at each end
	question := fmt.Sprint("cut ", file, p.Work.Shape, p.Drop, steps, p.ranksByTask)
	c.files.keepOnlyCut(question)
	cut, err := fromTask0(c, question, func(progress func()) ([]workload.Cut, error) {
		t, err := c.files.open(file, progress)
		if err != nil {
			return nil, err
		}
		if t.Digest != facts.Digest || t.Changed() {
			return nil, errors.New("has changed since the run began")
		}
		whole, err := p.Work.Cut(t, steps, p.NodeOf, progress)
		return splitCut(whole, p.ranksByTask), err
	})
	if err != nil {
		return fmt.Errorf("--routing=%v: %w", p.Routing, err)
	}
	p.Work.Replay, p.traceDigest = cut.Replay, facts.Digest
	first := slices.IndexFunc(p.seats, func(s seat) bool { return s.Task == c.task.Index })
	for i, excerpt := range cut.Excerpts {
		p.seats[first+i].Excerpt = excerpt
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
		cuts[task].Excerpts, left = left[:ranksByTask[task]], left[ranksByTask[task]:]
	}
	return cuts
}

// describeWork spells a workload the same way however it was asked for.
func (p *plan) describeWork(c *report.Config) {
	rule := p.Routing
	rule.Groups = workload.Groups{}
	c.Routing, c.Model, c.TraceDigest = rule.String(), p.Model, p.traceDigest
	c.Groups, c.GroupsChosen = p.Work.Rule.Groups.Count, p.Work.Rule.Groups.Chosen
}
