package bench

import (
	"maps"
	"slices"

	"epbench/internal/config"
	"epbench/internal/diagnosis"
	"epbench/internal/engine"
	"epbench/internal/placement"
	"epbench/internal/quantile"
	"epbench/internal/workload"
)

// stepSeries names the times of whole steps. The series of each half is named after its mode.
const stepSeries = "step"

// firstPrefix marks the series of a process's very first step or round, which also loads libraries.
const firstPrefix = "first "

// stepMode makes the dispatch, combine or e2e mode. They differ only in which halves of a step they time.
func stepMode(name string, timed halves) mode {
	return mode{
		name: name, takesMask: true, footprint: withDiagnosis, fill: fillSteps,
		measure: func(w *worker) (series, error) { return measureSteps(w, timed) },
	}
}

func withDiagnosis(p *placement.Placement, _ int, flow workload.Flow, need engine.Footprint) engine.Footprint {
	if !p.Asked.NoDiagnosis && p.Engine.UsesFabric {
		need.OnDevice += diagnosis.Footprint(p.Resolved.Work, flow)
	}
	return need
}

func measureSteps(w *worker, timed halves) (series, error) {
	s, err := newStepper(w, timed)
	if err != nil {
		return nil, err
	}
	if err := s.initialize(); err != nil {
		return nil, err
	}
	diagnostician, err := s.newDiagnostician()
	if err != nil {
		return nil, err
	}
	if err := s.engine.Connect(); err != nil {
		return nil, err
	}
	if w.assignment.Masked() {
		err = s.sitOut()
	} else {
		err = s.recordedMeasure()
	}
	if err != nil {
		return nil, err
	}
	// The extra steps come last, so that nothing can disturb the timed ones.
	if err := s.timeKernels(); err != nil {
		return nil, err
	}
	hooks, err := s.timeHooks()
	if err != nil {
		return nil, err
	}
	if diagnostician != nil {
		w.summary.Evidence, w.summary.Rank.Split, err = diagnostician.Run(quantile.Median(s.stepTimes()), s.nextRouting)
		if err != nil {
			return nil, err
		}
	}
	if err := s.tearDown(); err != nil {
		return nil, err
	}
	if err := s.countUnmappedRows(); err != nil {
		return nil, err
	}
	if err := s.countFlows(); err != nil {
		return nil, err
	}
	if err := s.keepTimeline(); err != nil {
		return nil, err
	}
	all := s.summarize()
	maps.Copy(all, hooks)
	return all, s.close()
}

// newDiagnostician returns nil if no diagnosis is wanted, or the engine allows none.
func (s *stepper) newDiagnostician() (*diagnosis.Diagnostician, error) {
	w := s.worker
	diagnosable, ok := s.engine.(engine.Diagnosable)
	if !ok || w.assignment.Plain || s.asked.NoDiagnosis {
		return nil, nil
	}
	return diagnosis.New(diagnosis.Rank{
		Assignment: w.assignment, Group: s.group, Engine: diagnosable, Device: w.device, Pool: s.pool, Fault: w.fault,
		Dispatch: s.timed.dispatch, Combine: s.timed.combine,
	})
}

// sitOut replaces a masked rank's steps, which would move nothing but would take cores and cache from the other ranks.
// Its times count as zeros.
func (s *stepper) sitOut() error {
	clear(s.times.Dispatch)
	clear(s.times.Combine)
	s.beginSteps(true)
	s.taken = s.asked.Warmup + s.asked.Iters
	if s.asked.Verify == config.VerifyEnds && s.timed.combine {
		if err := s.checker.SitOut(); err != nil {
			return err
		}
	}
	if s.asked.Dump == "" {
		return nil
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	return s.conclude()
}

// unmasked keeps the summaries of the ranks that took steps.
func unmasked(summaries []summary) []summary {
	return slices.DeleteFunc(slices.Clone(summaries), func(s summary) bool { return s.Rank.Masked })
}
