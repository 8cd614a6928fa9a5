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
	"epbench/internal/lists"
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
	r.Unstable = diagnosis.FindStalls(steps[cold:], fromMicros(r.StepMicros.P50), pauses, crowded)
	worst := 1
	if r.Unstable != nil {
		worst = r.Unstable.Steps
	}
	r.Samples, r.WorstSamples = thinSamples(steps, worst)
}

// thinSamples keeps steps at even intervals, and up to worst of the slowest steps between
// those. It also returns the positions of the samples that it kept for being slow.
func thinSamples(steps []time.Duration, worst int) (samples []float64, added []int) {
	const mostSamples, mostWorst = 1000, 100
	worst = min(worst, mostWorst)
	if len(steps) <= mostSamples {
		worst = 0
	}
	even := make([]int, min(len(steps), mostSamples-worst))
	for i := range even {
		even[i] = i * len(steps) / len(even)
	}
	isEven := func(step int) bool {
		_, found := slices.BinarySearch(even, step)
		return found
	}
	between := slices.DeleteFunc(lists.Below(len(steps)), isEven)
	slices.SortFunc(between, func(a, b int) int { return cmp.Compare(steps[b], steps[a]) })
	kept := slices.Concat(even, between[:worst])
	slices.Sort(kept)
	for i, step := range kept {
		samples = append(samples, clock.Micros(steps[step]))
		if !isEven(step) {
			added = append(added, i)
		}
	}
	return samples, added
}
