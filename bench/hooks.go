package bench

import (
	"time"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/report"
)

// The series of the steps that are taken with receive hooks.
const (
	dispatchSendSeries    = "dispatch send"
	dispatchReceiveSeries = "dispatch receive"
	combineSendSeries     = "combine send"
	combineReceiveSeries  = "combine receive"
)

// timeHooks takes extra steps in which a library sends each half in one call and receives it in
// another. It returns nothing if the library cannot, or if no extra steps are wanted.
func (s *stepper) timeHooks() (series, error) {
	const mostWarmup, mostSteps = 10, 100
	hooked, ok := s.engine.(engine.Hooked)
	if !ok || !hooked.HasHooks() || s.asked.NoDiagnosis || s.worker.assignment.Plain {
		return nil, nil
	}
	checks := s.asked.Verify != config.VerifyOff
	if s.worker.assignment.Masked() {
		if checks {
			return nil, s.checker.SitOut()
		}
		return nil, nil
	}
	warmup, count := min(mostWarmup, s.asked.Warmup), min(mostSteps, s.asked.Iters)
	steps := engine.Steps{
		First: -warmup, Count: warmup + count, Dispatch: true, Combine: true, Routing: s.nextRouting,
		LineUp: s.asked.LinesUp(), ColdCache: s.asked.Cache == config.CacheCold,
	}
	whole, sends := engine.NewTimes(count, len(s.pool.Routings)), engine.NewTimes(count, 0)
	if err := s.freshInputs(); err != nil {
		return nil, err
	}
	if err := s.checker.FillKnownOutputs(); err != nil {
		return nil, err
	}
	if err := hooked.RunWithHooks(steps, whole, sends); err != nil {
		return nil, err
	}
	s.advance(steps.Count)
	if checks {
		if err := s.checker.CheckReceived(s.routing, false); err != nil {
			return nil, err
		}
		if err := s.checker.CheckCombined(s.routing, false); err != nil {
			return nil, err
		}
	}
	for step := range count {
		whole.Dispatch[step] -= sends.Dispatch[step]
		whole.Combine[step] -= sends.Combine[step]
	}
	return series{
		dispatchSendSeries: sends.Dispatch, dispatchReceiveSeries: whole.Dispatch,
		combineSendSeries: sends.Combine, combineReceiveSeries: whole.Combine,
	}, nil
}

// summarizeHooks returns nil if no steps were taken with hooks.
func summarizeHooks(slowest series) *report.Hooks {
	if slowest[dispatchSendSeries] == nil {
		return nil
	}
	of := func(name string) *report.Summary { return report.Summarize(slowest[name], time.Microsecond) }
	return &report.Hooks{
		DispatchSend: of(dispatchSendSeries), DispatchReceive: of(dispatchReceiveSeries),
		CombineSend: of(combineSendSeries), CombineReceive: of(combineReceiveSeries),
	}
}
