package bench

import (
	"time"

	"epbench/internal/config"
	"epbench/report"
)

// stepTimes adds up the halves that the mode times, for each timed step.
func (s *stepper) stepTimes() []time.Duration {
	steps := make([]time.Duration, s.timedCount())
	for i := range steps {
		steps[i] = s.timed.sum(s.times.Dispatch[i], s.times.Combine[i])
	}
	return steps
}

func (h halves) sum(dispatch, combine time.Duration) (step time.Duration) {
	if h.dispatch {
		step += dispatch
	}
	if h.combine {
		step += combine
	}
	return step
}

// routingUses counts the timed steps of each routing.
func (s *stepper) routingUses() []int64 {
	uses := make([]int64, len(s.pool.Routings))
	for step := range s.timedCount() {
		uses[s.timedRouting(step)]++
	}
	return uses
}

// summarizeSteps adds the rank's own figures to its summary, and returns the times of its steps.
func (s *stepper) summarizeSteps() []time.Duration {
	steps := s.stepTimes()
	if len(steps) == 0 {
		return steps
	}
	own := &s.worker.summary
	own.summarizeTimes(steps)
	own.RowsByRouting = s.routingUses()
	var rows int64
	for routing := range own.RowsByRouting {
		own.RowsByRouting[routing] *= s.times.Rows[routing]
		rows += own.RowsByRouting[routing]
	}
	own.Rank.ReceivedRows = float64(rows) / float64(len(steps))
	return steps
}

func (s *summary) summarizeTimes(times []time.Duration) {
	own := report.Summarize(times, time.Microsecond)
	s.Rank.MeanMicros = own.Mean
	s.Rank.P50Micros = own.P50
	s.Rank.P99Micros = own.P99
	s.Rank.MaxMicros = own.Max
}

func (s *stepper) summarize() series {
	all := series{
		stepSeries:               s.summarizeSteps(),
		firstPrefix + stepSeries: []time.Duration{s.timed.sum(s.times.FirstDispatch, s.times.FirstCombine)},
	}
	if s.timed.dispatch {
		all[config.ModeDispatch] = s.times.Dispatch
	}
	if s.timed.combine {
		all[config.ModeCombine] = s.times.Combine
	}
	s.worker.summary.Pauses = s.totalPauses()
	s.worker.summary.Bytes = s.traffic()
	s.worker.summary.FirstRouting = s.timedRouting(0)
	return all
}
