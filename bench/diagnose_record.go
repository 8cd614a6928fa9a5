package bench

import (
	"slices"

	"epbench/report"
)

// fillDiagnosis puts the ranks' evidence together. Masked ranks have none.
func fillDiagnosis(p *plan, r *report.Record, summaries []summary) {
	witnesses := slices.DeleteFunc(slices.Clone(summaries), func(s summary) bool { return s.Evidence == nil })
	if len(witnesses) == 0 {
		return
	}
	d := &report.Diagnosis{Steps: witnesses[0].Evidence.Steps, Waits: gatherWaits(witnesses, len(summaries))}
	d.Dispatch = meanSplit(witnesses, func(h *report.Halves) *report.Split { return h.Dispatch })
	d.Combine = meanSplit(witnesses, func(h *report.Halves) *report.Split { return h.Combine })
	for _, s := range witnesses {
		if s.Evidence.Descheduled > d.Descheduled {
			d.Descheduled, d.DescheduledRank = s.Evidence.Descheduled, &s.Rank.Rank
		}
	}
	r.Diagnosis = d
	i := inquiry{record: r, witnesses: witnesses, tokens: p.Work.Tokens, routings: min(p.Iters, p.Work.PoolSize()), takesTurns: p.sharesGPUs || p.emulated}
	if d.Blame = i.blame(); d.Blame != nil {
		r.Straggler = &d.Blame.Rank
	}
}

func meanSplit(witnesses []summary, half func(*report.Halves) *report.Split) *report.Split {
	if half(witnesses[0].Rank.Split) == nil {
		return nil
	}
	var mean report.Split
	for _, w := range witnesses {
		s, n := half(w.Rank.Split), float64(len(witnesses))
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

func gatherWaits(witnesses []summary, ranks int) report.Waits {
	waits, cells := report.Waits{RanksPerCell: ranksPerCell(ranks)}, len(witnesses[0].Evidence.Waits)
	for range cells {
		waits.Micros = append(waits.Micros, make([]float64, cells))
	}
	for _, w := range witnesses {
		row := waits.Micros[w.Rank.Rank/waits.RanksPerCell]
		for cell, wait := range w.Evidence.Waits {
			row[cell] = max(row[cell], wait)
		}
	}
	return waits
}
