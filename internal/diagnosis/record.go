package diagnosis

import (
	"slices"

	"epbench/internal/placement"
	"epbench/report"
)

// A Sample is one rank's figures from the timed steps, and its evidence. A masked rank has no evidence.
type Sample struct {
	Rank     report.Rank
	Evidence *Evidence
}

// Fill adds the diagnosis to a record that has its figures, from a sample for each rank.
func Fill(p *placement.Placement, r *report.Record, all []Sample) {
	samples := slices.DeleteFunc(slices.Clone(all), func(s Sample) bool { return s.Evidence == nil })
	if len(samples) == 0 {
		return
	}
	d := &report.Diagnosis{Steps: samples[0].Evidence.Steps, Waits: gatherWaits(samples, len(all))}
	d.Dispatch = meanSplit(samples, func(h *report.Halves) *report.Split { return h.Dispatch })
	d.Combine = meanSplit(samples, func(h *report.Halves) *report.Split { return h.Combine })
	for _, s := range samples {
		if s.Evidence.Descheduled > d.Descheduled {
			d.Descheduled = s.Evidence.Descheduled
			d.DescheduledRank = &s.Rank.Rank
		}
	}
	r.Diagnosis = d
	work := p.Resolved.Work
	a := analysis{
		record: r, samples: samples, tokens: work.Tokens,
		routings: min(p.Asked.Iters, work.PoolSize()), sharesGPU: p.SharesGPUs || p.Emulated,
	}
	d.Blame = a.conclude()
	if d.Blame != nil {
		r.Straggler = &d.Blame.Rank
	}
}

func meanSplit(samples []Sample, half func(*report.Halves) *report.Split) *report.Split {
	if half(samples[0].Rank.Split) == nil {
		return nil
	}
	var mean report.Split
	for _, sample := range samples {
		s, n := half(sample.Rank.Split), float64(len(samples))
		mean.Counting += s.Counting / n
		mean.Kernels += s.Kernels / n
		mean.Transfer += s.Transfer / n
		mean.Waiting += s.Waiting / n
		mean.Bare += s.Bare / n
	}
	return &mean
}

// ranksPerCell keeps the matrix of waits within 64 by 64.
func ranksPerCell(ranks int) int { return (ranks + 63) / 64 }

// foldWaits runs on each rank, so that task 0 never holds a figure for every pair.
func foldWaits(byPeer []float64) (cells []float64) {
	for cell := range slices.Chunk(byPeer, ranksPerCell(len(byPeer))) {
		cells = append(cells, slices.Max(cell))
	}
	return cells
}

func gatherWaits(samples []Sample, ranks int) report.Waits {
	waits, cells := report.Waits{RanksPerCell: ranksPerCell(ranks)}, len(samples[0].Evidence.Waits)
	for range cells {
		waits.Micros = append(waits.Micros, make([]float64, cells))
	}
	for _, sample := range samples {
		row := waits.Micros[sample.Rank.Rank/waits.RanksPerCell]
		for cell, wait := range sample.Evidence.Waits {
			row[cell] = max(row[cell], wait)
		}
	}
	return waits
}
