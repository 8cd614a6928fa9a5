package python

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/engine"
)

// stepTimes is a row of the area "times". The sends are set only with hooks.
type stepTimes struct{ dispatch, combine, dispatchSend, combineSend time.Duration }

// Run implements engine.Engine.
func (e *Engine) Run(steps engine.Steps, times *engine.Times) error { return e.run(steps, times, nil) }

// HasHooks implements engine.Hooked.
func (e *Engine) HasHooks() bool { return e.library.hasUnder(e.pool.Protocol, Hooks) }

// RunWithHooks implements engine.Hooked.
func (e *Engine) RunWithHooks(steps engine.Steps, times, sends *engine.Times) error {
	return e.run(steps, times, sends)
}

func (e *Engine) run(steps engine.Steps, times, sends *engine.Times) error {
	if steps.Progress == nil {
		steps.Progress = func(int) bool { return true }
	}
	if e.sitsOut() {
		e.latest.sitOut(e.pool.Work.Ranks())
		clear(times.Rows)
		steps.Progress(steps.Count)
		return nil
	}
	if err := e.flush(); err != nil {
		return err
	}
	if err := e.renewDescription(); err != nil {
		return err
	}
	taken, err := e.takeBatch(steps, sends != nil)
	if err != nil {
		return err
	}
	for i, t := range area[stepTimes](e.memory, "times")[:taken] {
		step := steps.First + i
		if steps.Dispatch {
			times.NoteDispatch(step, t.dispatch)
		}
		if steps.Combine {
			times.NoteCombine(step, t.combine)
		}
		if sends != nil {
			sends.NoteDispatch(step, t.dispatchSend)
			sends.NoteCombine(step, t.combineSend)
		}
	}
	if taken == steps.Count {
		steps.Progress(taken)
	} else if taken > 0 {
		// Only a batch's last step has the inputs that are checked, and this batch ended before it.
		again := engine.Steps{Count: 1, Dispatch: steps.Dispatch, Combine: steps.Combine, Routing: steps.Routing + taken - 1}
		again.Progress = func(int) bool { return true }
		if _, err := e.takeBatch(again, false); err != nil {
			return err
		}
	}
	if !steps.Dispatch || taken == 0 {
		return nil
	}
	return e.countRows(steps.Routing, taken, times.Rows)
}

// takeBatch returns the number of steps that were taken.
func (e *Engine) takeBatch(steps engine.Steps, hooks bool) (int, error) {
	var result struct {
		Taken            int
		MaskedInDispatch []int `json:"masked_in_dispatch"`
		MaskedInCombine  []int `json:"masked_in_combine"`
	}
	c := call{
		method: "run", result: &result,
		args: args{"ranks": e.activeRanks(), "batch": args{
			"count": steps.Count, "routing": steps.Routing, "dispatch": steps.Dispatch, "combine": steps.Combine,
			"line_up": steps.LineUp, "cold_cache": steps.ColdCache, "hooks": hooks,
			"fault": steps.Fault.ActsInSteps(), "supervised": e.env.Elastic,
		}},
		answer: func(q question) (any, error) { return e.answer(q, steps) },
	}
	if !e.env.Elastic {
		c.progress = func(finished int) { steps.Progress(finished) }
		c.progress(0)
	}
	e.memory.board().steps.Store(0)
	if err := e.child.do(c); err != nil {
		return 0, err
	}
	if steps.Dispatch {
		e.latest.arrivals = nil
		e.latest.outOfDispatch = result.MaskedInDispatch
	}
	e.latest.hasCombined = false
	e.latest.outOfCombine = result.MaskedInCombine
	return result.Taken, nil
}

func (e *Engine) answer(q question, steps engine.Steps) (any, error) {
	switch q.Question {
	case "fault":
		steps.Fault.BeginStep(steps.First + q.Step)
		return nil, nil
	case "progress":
		orders := args{"more": steps.Progress(q.Step)}
		if e.die != nil {
			orders["die_at"] = e.killPoint
		}
		return orders, nil
	case "die":
		// The child dies with this process.
		e.die()
		return nil, fmt.Errorf("rank %d was still running after it was killed", e.pool.Rank)
	}
	return e.answerMasks(q)
}

// countRows asks the library only about the last step, since counting a step's rows would hold up the
// next. The steps before it are given the rows that were due.
func (e *Engine) countRows(first, steps int, rows []int64) error {
	for step := range min(steps, len(rows)) {
		routing := (first + step) % len(rows)
		rows[routing] = 0
		for source, picks := range e.picksFrom[routing] {
			if !slices.Contains(e.latest.outOfDispatch, source) {
				rows[routing] += picks
			}
		}
	}
	return e.child.do(call{method: "count_received", result: &rows[(first+steps-1)%len(rows)]})
}
