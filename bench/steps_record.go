package bench

import (
	"time"

	"epbench/internal/config"
	"epbench/report"
)

func fillSteps(p *plan, r *report.Record, summaries []summary, slowest series) error {
	const mostSamples = 1000
	steps := slowest[stepSeries]
	r.StepMicros = report.Summarize(steps, time.Microsecond)
	r.DispatchMicros = report.Summarize(slowest[config.ModeDispatch], time.Microsecond)
	r.CombineMicros = report.Summarize(slowest[config.ModeCombine], time.Microsecond)
	for i, kept := 0, min(len(steps), mostSamples); i < kept; i++ {
		r.Samples = append(r.Samples, float64(steps[i*len(steps)/kept])/float64(time.Microsecond))
	}

	r.Bytes = meanTraffic(summaries, func(summary) float64 { return 1 })
	r.GBPerSecond = meanTraffic(summaries, func(s summary) float64 { return 1000 * s.Rank.MeanMicros })
	r.Imbalance = imbalance(summaries)
	r.FirstStepMicros = micros(slowest[firstPrefix+stepSeries][0])
	fillDiagnosis(p, r, summaries)
	return nil
}
