package bench

import (
	"time"

	"epbench/internal/config"
	"epbench/internal/ep"
	"epbench/report"
)

// series are times by name. Task 0 keeps each sample's slowest rank.
type series = map[string][]time.Duration

// A mode is one thing to measure.
type mode struct {
	// prepare, if set, fits a plan to the mode once ranks are seated. All tasks call it together.
	prepare func(*plan) error
	// measure is a rank's work.
	measure func(*worker) (series, error)
	// fill adds the mode's figures to the record, on task 0.
	fill func(p *plan, r *report.Record, summaries []summary, slowest series) error
}

func modeNamed(name string) mode {
	switch name {
	case config.ModeControl:
		return mode{measure: withMeter((*meter).measureControl), fill: fillControl}
	case config.ModePairs:
		return mode{prepare: preparePairs, measure: measurePairs, fill: fillPairs}
	case config.ModeRing:
		return mode{measure: measureRing, fill: fillRing}
	case config.ModeElastic:
		return mode{prepare: prepareElastic, measure: measureElastic, fill: fillElastic}
	case config.ModeDrill:
		return drillMode
	}
	return mode{measure: withMeter((*meter).measureSteps), fill: fillSteps}
}

// withMeter draws the routings for a mode that dispatches and combines.
func withMeter(measure func(*meter) (series, error)) func(*worker) (series, error) {
	return func(w *worker) (times series, err error) {
		if w.sizes, err = ep.NewPlan(w.group, w.Work, w.DType); err != nil {
			return nil, err
		}
		w.sizes.Protocol = ep.Protocol(w.Protocol)
		m := newMeter(w)
		times, err = measure(m)
		w.summary.Tally = m.tally
		return times, err
	}
}
