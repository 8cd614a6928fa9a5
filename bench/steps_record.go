package bench

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/diagnosis"
	"epbench/internal/placement"
	"epbench/report"
)

func fillSteps(p *placement.Placement, r *report.Record, res results) error {
	summaries, slowest := res.summaries, res.Slowest
	steps := slowest[stepSeries]
	r.StepMicros = report.Summarize(steps, time.Microsecond)
	r.DispatchMicros = report.Summarize(slowest[config.ModeDispatch], time.Microsecond)
	r.CombineMicros = report.Summarize(slowest[config.ModeCombine], time.Microsecond)
	r.HookMicros = summarizeHooks(slowest)
	fillStalls(p, r, steps, summaries)

	r.Bytes = meanTraffic(summaries, func(summary) float64 { return 1 })
	r.GBPerSecond = meanTraffic(summaries, func(s summary) float64 { return 1000 * s.Rank.MeanMicros })
	r.Imbalance = imbalance(summaries, func(s summary) []int64 { return s.RowsByRouting })
	r.ImbalanceWithoutMap = imbalance(summaries, func(s summary) []int64 { return s.UnmappedRowsByRouting })
	if p.MoELayers > 0 && r.Mode == config.ModeE2E {
		fillForward(p, r, steps, unmasked(summaries)[0].FirstRouting)
	}
	r.FirstStepMicros = clock.Micros(slowest[firstPrefix+stepSeries][0])
	samples := make([]diagnosis.Sample, len(summaries))
	for rank, s := range summaries {
		samples[rank] = diagnosis.Sample{Rank: s.Rank, Evidence: s.Evidence}
	}
	diagnosis.Fill(p, r, samples)
	return nil
}

func fillForward(p *placement.Placement, r *report.Record, steps []time.Duration, firstRouting int) {
	total, covered := p.Resolved.Work.ForwardTime(p.MoELayers, steps, firstRouting)
	r.ForwardMicros = clock.Micros(total)
	r.MoELayers = p.MoELayers
	if covered != p.MoELayers {
		r.Warnings = append(r.Warnings, fmt.Sprintf(
			"the steps cover %s of the trace or map, and the model has %d MoE layers, so forward_us is scaled from their mean",
			english.Plural(covered, "layer", ""), p.MoELayers))
	}
}
