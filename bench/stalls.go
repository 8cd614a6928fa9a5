package bench

import (
	"cmp"
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/diagnosis"
	"epbench/internal/engine"
	"epbench/internal/host"
	"epbench/internal/placement"
	"epbench/report"
)

// recordedMeasure is measure with a Recorder, if the host drives the engine's steps.
func (s *stepper) recordedMeasure() error {
	if diagnosable, ok := s.engine.(engine.Diagnosable); ok {
		fabric := diagnosable.Fabric()
		s.recorder = engine.NewRecorder(fabric, s.asked.Iters, s.asked.TimelineSteps > 0)
		// Where ranks share a CPU, which of them has to wait for it is chance.
		if fabric.Crowded {
			queue := host.WatchRunQueue()
			defer queue.Close()
			s.recorder.Excused = queue.Lost
		}
		fabric.Observer = s.recorder
		defer func() { fabric.Observer = nil }()
	}
	return s.measure()
}

// totalPauses returns nil if the rank has no evidence of stalls.
func (s *stepper) totalPauses() *diagnosis.PauseTotals {
	if s.recorder == nil {
		return nil
	}
	return diagnosis.TotalPauses(s.recorder.Pauses[coldSteps(s.asked):], fromMicros(s.worker.summary.Rank.P50Micros))
}

// coldSteps is 1 if the first timed step had no warm-up before it. Its set-up is no stall.
func coldSteps(c *config.Case) int {
	if c.Warmup == 0 {
		return 1
	}
	return 0
}

func fromMicros(micros float64) time.Duration {
	return time.Duration(micros * float64(time.Microsecond))
}

// fillStalls sets the record's stalls and its samples, from the times of each step's slowest rank.
func fillStalls(p *placement.Placement, r *report.Record, steps []time.Duration, summaries []summary) {
	pauses := make([]*diagnosis.PauseTotals, len(summaries))
	for rank := range summaries {
		pauses[rank] = summaries[rank].Pauses
	}
	cold := coldSteps(&p.Asked)
	crowded := slices.ContainsFunc(p.Ranks, func(rank placement.Rank) bool { return rank.Crowded })
	var stalled []int
	r.Unstable, stalled = diagnosis.FindStalls(steps[cold:], fromMicros(r.StepMicros.P50), pauses, crowded)
	for i := range stalled {
		stalled[i] += cold
	}
	r.Samples, r.WorstSamples = thinSamples(steps, stalled)
}

// thinSamples keeps steps at even intervals, and besides those the slowest step and the longest
// of the stalled ones. It also returns the positions of the samples that it added so.
func thinSamples(steps []time.Duration, stalled []int) (samples []float64, added []int) {
	const mostSamples, mostWorst = 1000, 100
	var worst []int
	if len(steps) > mostSamples {
		worst = append(slices.Clone(stalled), slices.Index(steps, slices.Max(steps)))
		slices.SortFunc(worst, func(a, b int) int { return cmp.Or(cmp.Compare(steps[b], steps[a]), cmp.Compare(a, b)) })
		worst = slices.Compact(worst)
		worst = worst[:min(len(worst), mostWorst)]
	}
	even := make([]int, min(len(steps), mostSamples-len(worst)))
	for i := range even {
		even[i] = i * len(steps) / len(even)
	}
	kept := slices.Concat(even, worst)
	slices.Sort(kept)
	for i, step := range slices.Compact(kept) {
		samples = append(samples, clock.Micros(steps[step]))
		if _, isEven := slices.BinarySearch(even, step); !isEven {
			added = append(added, i)
		}
	}
	return samples, added
}
