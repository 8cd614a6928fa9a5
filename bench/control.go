package bench

import (
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"epbench/internal/backends"
	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/internal/placement"
	"epbench/report"
)

var controlMode = mode{
	name: config.ModeControl, needs: backends.Needs{ControlPlane: true}, takesMask: true, hasNoSteps: true, ownFlag: "test",
	measure: measureControl, fill: fillControl,
	describe: func(p *placement.Placement, c *report.Config) { c.Test, c.Rounds = p.Asked.Test, p.Asked.Rounds },
}

// An operation is one call to the engine's control plane.
type operation struct {
	name string // empty if the operation is never timed
	run  func() error
}

// operations lists one round: the fewest calls that reach the operation which --test times, and then the teardown.
func (s *stepper) operations() []operation {
	connect, disconnect := s.engine.Connect, s.engine.Disconnect
	var middle []operation
	if s.asked.Test != config.TestInit {
		middle = []operation{{config.TestConnect, connect}, {config.TestDisconnect, disconnect}}
	}
	if s.asked.Test == config.TestCycle || s.asked.Test == config.TestReconnect {
		middle = append(middle, operation{config.TestReconnect, connect}, operation{"", disconnect})
	}
	return slices.Concat([]operation{{config.TestInit, s.initialize}}, middle, []operation{{config.TestDestroy, s.engine.Destroy}})
}

// measureControl times the control plane. Warm-up rounds have negative numbers.
func measureControl(w *worker) (series, error) {
	s, err := newStepper(w, bothHalves)
	if err != nil {
		return nil, err
	}
	s.warnOfNoData()
	times := series{}
	totals := make([]time.Duration, s.asked.Rounds)
	var before host.Usage
	for round := -s.asked.Warmup; round < s.asked.Rounds; round++ {
		if round == 0 {
			before = s.settledUsage()
		}
		for _, op := range s.operations() {
			elapsed, err := s.timeOperation(op, round)
			if err != nil {
				return nil, err
			}
			if !s.isTimed(op) {
				continue
			}
			if round == -s.asked.Warmup {
				times[firstPrefix+op.name] = []time.Duration{elapsed}
			}
			if round >= 0 {
				times[op.name] = append(times[op.name], elapsed)
				totals[round] += elapsed
			}
		}
		s.group.Stepped()
	}
	after := s.settledUsage()
	s.worker.summary.Rank.Growth = &report.Growth{Memory: after.Resident - before.Resident, Descriptors: after.Descriptors - before.Descriptors}
	s.worker.summary.summarizeTimes(totals)
	return times, s.close()
}

// warnOfNoData warns of flags that have no effect under --test=init, which never connects.
func (s *stepper) warnOfNoData() {
	if s.asked.Test != config.TestInit {
		return
	}
	if s.asked.Inject.Has(config.Corrupt) {
		s.worker.warn("--inject=corrupt proves nothing with --test=init, which moves no data")
	}
	if s.asked.Dump != "" {
		s.worker.warn("--dump writes nothing with --test=init, which moves no data")
	}
}

// settledUsage collects Go's garbage before it reads the memory in use, because the garbage would look like a leak.
func (s *stepper) settledUsage() host.Usage {
	debug.FreeOSMemory()
	return host.UsageOf(s.workingPID())
}

func (s *stepper) isTimed(op operation) bool {
	return op.name != "" && (s.asked.Test == config.TestCycle || s.asked.Test == op.name)
}

// timeOperation times one operation. After a connect it also takes an untimed checked step, to prove that the
// connection works.
func (s *stepper) timeOperation(op operation, round int) (time.Duration, error) {
	if err := s.worker.tightJobBarrier(); err != nil {
		return 0, err
	}
	start := clock.Now()
	if s.isTimed(op) {
		s.worker.fault.BeginStep(round)
	}
	if err := op.run(); err != nil {
		return 0, err
	}
	elapsed := clock.Now() - start

	last := round == s.asked.Rounds-1
	checks := s.asked.Verify == config.VerifyEach || s.asked.Verify == config.VerifyEnds && (round == -s.asked.Warmup || last)
	if !checks || op.name != config.TestConnect && op.name != config.TestReconnect {
		return elapsed, nil
	}
	err := s.extraCheckedStep()
	if err == nil && last {
		err = s.conclude()
	}
	return elapsed, err
}

func fillControl(_ *placement.Placement, r *report.Record, res results) error {
	r.ControlMillis = map[string]*report.Summary{}
	r.FirstControlMillis = map[string]float64{}
	for name, times := range res.Slowest {
		summary := report.Summarize(times, time.Millisecond)
		if operation, isFirst := strings.CutPrefix(name, firstPrefix); isFirst {
			r.FirstControlMillis[operation] = summary.Max
		} else {
			r.ControlMillis[name] = summary
		}
	}
	return nil
}
