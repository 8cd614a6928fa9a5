package bench

import (
	"errors"

	"epbench/internal/engine"
	"epbench/internal/inject"
	"epbench/internal/verify"
)

// checkedSteps replaces the batch of timed steps under --verify=each.
func (s *stepper) checkedSteps() error {
	s.beginSteps(true)
	for taken := 0; s.progress(taken) && taken < s.asked.Warmup+s.asked.Iters; taken++ {
		if err := s.checkedStep(taken-s.asked.Warmup, s.worker.fault, s.recorder); err != nil {
			return err
		}
	}
	return nil
}

// extraCheckedStep is a checked step that is no part of the measurement.
func (s *stepper) extraCheckedStep() error {
	if err := s.exactStep(); err != nil {
		return err
	}
	return s.checkedStep(unmeasured, nil, nil)
}

// exactStep catches errors that are small enough to pass the Bounded rule, with a step whose sums are exact in any
// order. It does not advance through the routings, so that all engines time the same ones.
func (s *stepper) exactStep() error {
	if s.checker.Rule() != verify.Bounded {
		return nil
	}
	routing := s.nextRouting
	err := s.checker.WithExactSums(routing, func() error { return s.checkedStep(unmeasured, nil, nil) })
	s.nextRouting = routing
	return err
}

// checkedStep runs both halves, whatever the mode, on a fresh payload and with the
// stand-in experts between them. Each half is a batch of its own, whose barriers keep
// the peers' checks out of its time. The fault goes into the first half that the mode times.
func (s *stepper) checkedStep(step int, fault *inject.Injector, recorder *engine.Recorder) error {
	dispatch := engine.Steps{First: step, Count: 1, LineUp: true, Dispatch: true}
	combine := engine.Steps{First: step, Count: 1, LineUp: true, Combine: true}
	if s.timed.combine {
		combine.Recorder = recorder
	}
	if s.timed.dispatch {
		dispatch.Recorder = recorder
		dispatch.Fault = fault
	} else {
		combine.Fault = fault
	}
	if err := s.freshInputs(); err != nil {
		return err
	}
	if err := s.run(dispatch); err != nil {
		return err
	}
	if err := s.checkReceived(true); err != nil {
		return err
	}
	if err := s.run(combine); err != nil {
		return err
	}
	return s.checkCombined(true)
}

// freshInputs poisons the outputs and draws new tokens.
func (s *stepper) freshInputs() error {
	// Peers may still be reading this rank's buffers for their checks.
	if err := s.engine.Barrier(); err != nil {
		return err
	}
	if err := s.engine.Poison(); err != nil {
		return err
	}
	return s.checker.FreshPayload()
}

func (s *stepper) checkLastTimedStep() error {
	if s.timed.dispatch {
		if err := s.checkReceived(false); err != nil {
			return err
		}
	}
	if s.timed.combine {
		return s.checkCombined(false)
	}
	return nil
}

func (s *stepper) checkReceived(runExperts bool) error {
	if s.timed.dispatch {
		if err := s.worker.fault.Corrupt(s.checker.CorruptReceived); err != nil {
			return err
		}
	}
	return s.checker.CheckReceived(s.routing, runExperts)
}

func (s *stepper) checkCombined(expertsRan bool) error {
	if err := s.worker.fault.Corrupt(s.checker.CorruptCombined); err != nil {
		return err
	}
	return s.checker.CheckCombined(s.routing, expertsRan)
}

// conclude fails if --inject=corrupt had no effect, and writes the files of --dump. It is called after the last checked
// step.
func (s *stepper) conclude() error {
	if s.worker.fault.WantsCorruption() {
		return errors.New("--inject=corrupt found nothing to corrupt on this rank, which has no tokens and is sent no rows")
	}
	if s.asked.Dump == "" {
		return nil
	}
	return s.checker.Dump(s.asked.Dump, s.routing)
}
