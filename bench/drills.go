package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/placement"
	"epbench/report"
)

// drillMode runs the checks of selftest that ranks make themselves, because no record would show the
// fault.
var drillMode = mode{
	name: config.ModeDrill, hidden: true, measure: runDrill,
	fill: func(*placement.Placement, *report.Record, results) error { return nil },
}

var drills = map[string]func(*stepper) error{
	config.DrillBarrier:       (*stepper).checkBarriers,
	config.DrillMasks:         (*stepper).changeMasks,
	config.DrillDisconnect:    (*stepper).checkDisconnect,
	config.DrillLeftovers:     (*stepper).countLeftovers,
	config.DrillDestroyAtOnce: (*stepper).destroyAtOnce,
}

func runDrill(w *worker) (series, error) {
	s, err := newStepper(w, bothHalves)
	if err != nil {
		return nil, err
	}
	if err := drills[w.asked.Test](s); err != nil {
		return nil, err
	}
	if err := s.conclude(); err != nil {
		return nil, err
	}
	return nil, s.close()
}

// setUp initializes and connects the engine. Any fault from --inject is planted between the two.
func (s *stepper) setUp() error {
	if err := s.initialize(); err != nil {
		return err
	}
	s.worker.fault.BeginStep(0)
	return s.engine.Connect()
}

// checkBarriers has ranks come late to a barrier in turn, and then passes many barriers back to back.
func (s *stepper) checkBarriers() error {
	const mostTurns, backToBack = 8, 200
	if err := s.setUp(); err != nil {
		return err
	}
	turns := min(mostTurns, s.group.Size())
	for turn := range turns {
		if err := s.waitForLateRank(turn * s.group.Size() / turns); err != nil {
			return err
		}
	}
	for range backToBack {
		if err := s.engine.Barrier(); err != nil {
			return err
		}
		if err := s.group.Working(); err != nil {
			return err
		}
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	return s.tearDown()
}

// waitForLateRank checks that the engine's barrier waits for a late rank. Each rank starts its clock before a job
// barrier that precedes the delay, so no two ranks' clocks are compared.
func (s *stepper) waitForLateRank(late int) error {
	lateness := min(25*time.Millisecond, s.asked.Timeout/4)
	start := clock.Now()
	if err := s.worker.jobBarrier(); err != nil {
		return err
	}
	if late == s.group.Rank() {
		clock.Pause(lateness)
	}
	if err := s.engine.Barrier(); err != nil {
		return err
	}
	// Two nodes' clocks may run at slightly different rates.
	if waited := clock.Now() - start; waited < lateness*99/100 {
		return fmt.Errorf("left a barrier after %v, before rank %d, which was %v late, had entered it", waited, late, lateness)
	}
	return nil
}

// changeMasks sets, queries and clears masks, with a checked step after each change.
func (s *stepper) changeMasks() error {
	masker, err := as[engine.Masker](s)
	if err != nil {
		return err
	}
	if err := s.setUp(); err != nil {
		return err
	}
	all := lists.Below(s.group.Size())
	odd := slices.DeleteFunc(slices.Clone(all), func(rank int) bool { return rank%2 == 0 })
	for _, mask := range [][]int{nil, all[len(all)-1:], nil, {0}, odd, all[1:], nil} {
		if err := s.stepWithMask(masker, mask); err != nil {
			return err
		}
		if err := s.worker.jobBarrier(); err != nil {
			return err
		}
	}
	return s.tearDown()
}

// stepWithMask takes a checked step, in which only the rows of unmasked ranks may come.
func (s *stepper) stepWithMask(masker engine.Masker, mask []int) error {
	if err := masker.Mask(mask); err != nil {
		return err
	}
	all := lists.Below(s.group.Size())
	if slices.Contains(mask, s.group.Rank()) {
		mask = all
	}
	found, err := masker.Masked()
	if err != nil {
		return err
	}
	if !slices.Equal(found, mask) {
		return fmt.Errorf("masked ranks %v, but the engine reports ranks %v as masked", mask, found)
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	// The checker trusts the engine's list of masked ranks, so the rows are also counted here.
	others := slices.DeleteFunc(slices.Clone(all), func(rank int) bool { return slices.Contains(mask, rank) })
	if got, want := s.times.Rows[s.routing], s.pool.RowsDue(s.routing, others); got != want {
		return fmt.Errorf("with ranks %v masked, %d rows arrived, but the other ranks sent %d", mask, got, want)
	}
	return nil
}
