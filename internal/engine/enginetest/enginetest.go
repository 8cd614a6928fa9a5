// Package enginetest is the conformance suite that every engine must pass. Only tests import it.
package enginetest

import (
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/threads"
	"epbench/internal/verify"
	"epbench/internal/workload"
)

// A Case is a shape for any number of ranks.
type Case struct {
	Name  string
	DType device.DType
	// Tokens are by rank, and are repeated for further ranks.
	Tokens                []int
	Hidden, TopK, Experts int
	Drop                  float64
}

// Cases are the shapes that break exchanges.
var Cases = slices.Concat(formatCases, TrafficCases)

// formatCases exercise the kernels of each payload format, which no transport affects.
var formatCases = []Case{
	{"fp8", device.FP8, []int{24}, 7168, 4, 12, 0},
	{"mxfp8, a short last block", device.MXFP8, []int{6, 0, 3}, 1153, 3, 8, 0.1},
	{"nvfp4, odd hidden", device.NVFP4, []int{4, 9, 1}, 2071, 3, 8, 0.1},
	{"nvfp4, one channel", device.NVFP4, []int{3}, 1, 2, 5, 0},
}

// TrafficCases differ in who sends how much to whom.
var TrafficCases = []Case{
	{"fp8-pow2, odd hidden, uneven tokens and experts", device.FP8Pow2, []int{9, 1, 30}, 1153, 3, 8, 0.3},
	{"bf16, odd hidden", device.BF16, []int{5, 6, 7}, 129, 7, 7, 0.1},
	{"one token of one channel", device.FP8, []int{1, 0, 0}, 1, 2, 5, 0},
	{"a rank with no tokens and one with no experts", device.FP8, []int{0, 8, 8}, 200, 1, 2, 0},
	{"no tokens at all", device.BF16, []int{0}, 64, 2, 6, 0},
	{"every pick dropped", device.FP8, []int{4}, 130, 2, 6, 1},
	{"one expert", device.FP8, []int{17}, 255, 1, 1, 0},
}

// Run takes an engine through one case, from opening to closing. All ranks call it
// together. It completes env with the case's pool and dtype.
func (c Case) Run(open func(engine.Env) (engine.Engine, error), env engine.Env, protocol engine.Protocol) (err error) {
	ranks := env.Group.Size()
	shape := workload.Shape{Tokens: slices.Repeat(c.Tokens, ranks)[:ranks], Hidden: c.Hidden, TopK: c.TopK, Experts: c.Experts}
	if env.Pool, err = engine.DrawPool(env.Group, workload.Workload{Shape: shape, Seed: 1, Drop: c.Drop}, c.DType, protocol); err != nil {
		return err
	}
	env.Asked.DType = c.DType
	env.Asked.Protocol = string(protocol)
	r := &run{env: env, times: engine.NewTimes(batch, len(env.Pool.Routings))}
	if r.engine, err = open(env); err != nil {
		return err
	}
	if r.checker, err = verify.New(r.engine, env.Group, env.Pool); err != nil {
		return err
	}
	r.do(r.engine.Init)
	r.do(r.engine.Connect)
	r.checkedStep()
	if r.checker.Rule() == verify.Bounded {
		r.do(func() error {
			return r.checker.WithExactSums(checkedRouting, func() error {
				r.checkedStep()
				return r.err
			})
		})
	}
	r.timedSteps()
	r.tearDown()
	switch least := int64(3 * env.Pool.Tokens() * c.Hidden); {
	case r.err != nil:
		return r.err
	case r.checker.Wrong > 0:
		return fmt.Errorf("%d of %d elements are wrong; %s", r.checker.Wrong, r.checker.Checked, r.checker.First)
	case r.checker.Checked < least:
		return fmt.Errorf("only %d elements were checked, want at least %d", r.checker.Checked, least)
	}
	return nil
}

// batch is the number of steps that run back to back.
const batch = 7

// A run keeps its first error, and does nothing after it.
type run struct {
	env     engine.Env
	engine  engine.Engine
	checker *verify.Checker
	times   *engine.Times
	err     error
}

func (r *run) do(operation func() error) {
	if r.err == nil {
		r.err = operation()
	}
}

func (r *run) take(steps engine.Steps) { r.do(func() error { return r.engine.Run(steps, r.times) }) }

func (r *run) freshInputs() {
	r.do(r.engine.Barrier)
	r.do(r.engine.Poison)
	r.do(r.checker.FreshPayload)
}

// checkedRouting is the routing of the checked steps.
const checkedRouting = 2

func (r *run) checkedStep() {
	r.freshInputs()
	r.take(engine.Steps{First: -1, Count: 1, Dispatch: true, Routing: checkedRouting, LineUp: true})
	r.do(func() error { return r.checker.CheckReceived(checkedRouting, true) })
	r.take(engine.Steps{First: -1, Count: 1, Combine: true, LineUp: true})
	r.do(func() error { return r.checker.CheckCombined(checkedRouting, true) })
}

// timedSteps takes whole steps back to back, round the end of the pool, and then combines alone.
func (r *run) timedSteps() {
	routings := len(r.env.Pool.Routings)
	first := routings - 3
	last := (first + batch - 1) % routings
	r.freshInputs()
	r.do(r.checker.FillKnownOutputs)
	finished := -1
	counter, counts := r.env.Group.(interface{ Stepped() })
	steps := engine.Steps{Count: batch, Dispatch: true, Combine: true, Routing: first, Progress: func(n int) bool {
		finished = n
		if counts {
			counter.Stepped()
		}
		return true
	}}
	r.do(func() error { return r.runWithoutAllocating(steps) })
	r.do(func() error { return r.checkTimes(finished, last) })
	r.do(func() error { return r.checker.CheckReceived(last, false) })
	r.do(func() error { return r.checker.CheckCombined(last, false) })
	r.take(engine.Steps{Count: 2, Combine: true})
	r.do(func() error { return r.checker.CheckCombined(last, false) })
}

func (r *run) checkTimes(finished, routing int) error {
	due := r.env.Pool.RowsDue(routing, lists.Below(r.env.Group.Size()))
	switch {
	case finished != batch:
		return fmt.Errorf("progress ended at %d of %d steps", finished, batch)
	case slices.Min(r.times.Dispatch) <= 0 || slices.Min(r.times.Combine) <= 0:
		return fmt.Errorf("not every half was timed: %v and %v", r.times.Dispatch, r.times.Combine)
	case r.times.Rows[routing] != due:
		return fmt.Errorf("%d rows were counted, and %d were sent", r.times.Rows[routing], due)
	}
	return nil
}

// runWithoutAllocating fails if a host-driven engine allocates once a step or more. Fewer allocations come from the
// task's messages where the task is the rank.
func (r *run) runWithoutAllocating(steps engine.Steps) error {
	if _, hostDriven := r.engine.(engine.Diagnosable); !hostDriven {
		return r.engine.Run(steps, r.times)
	}
	// The count covers the whole process, and starting one thread makes seven allocations.
	// So the runtime is prepared as it is for a measurement.
	threads.PrepareForTiming()
	defer threads.PauseCollector()()
	before := threads.Allocations()
	err := r.engine.Run(steps, r.times)
	if count := threads.Allocations() - before; err == nil && count >= batch {
		return fmt.Errorf("%d allocations in %d steps", count, batch)
	}
	return err
}

// tearDown frees a rank's memory only once no peer maps it.
func (r *run) tearDown() {
	meet := func() error {
		_, err := r.env.Group.Allgather(nil)
		return err
	}
	r.do(meet)
	r.do(r.engine.Disconnect)
	r.do(meet)
	r.do(r.engine.Destroy)
	r.do(r.engine.Close)
}
