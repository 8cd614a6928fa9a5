package bench

import (
	"slices"

	"epbench/internal/workload"
)

// sitsOut says whether --mask names this rank.
func (w *worker) sitsOut() bool { return slices.Contains(w.Mask, w.group.Rank()) }

// sitOut takes the place of a masked rank's steps, which would move nothing,
// and yet take cores and cache from the others'.
func (m *meter) sitOut() error {
	clear(m.dispatchTimes)
	clear(m.combineTimes)
	if m.Dump == "" {
		return nil
	}
	return inOrder(m.extraCheckedStep, m.conclude)
}

// unmasked keeps the summaries of the ranks that took steps.
func unmasked(summaries []summary) []summary {
	return slices.DeleteFunc(slices.Clone(summaries), func(s summary) bool { return s.Rank.Masked })
}

// reassureMasked follows each step, outside the clock. A masked rank hears none
// of the steps, and so cannot take them for signs of life.
func (w *worker) reassureMasked() {
	if w.Mask != nil {
		w.group.Beat()
	}
}

// rowsDueFrom counts the latest dispatch's rows apart from the checker, which
// takes the exchange's word for who was masked.
func (m *meter) rowsDueFrom(sources []int) (rows int64) {
	for _, source := range sources {
		for _, expert := range m.Work.Route(source, m.exchange.Routing()).Picks {
			if expert != workload.Dropped && m.Work.Owner(int(expert)) == m.group.Rank() {
				rows++
			}
		}
	}
	return rows
}
