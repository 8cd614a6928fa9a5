package formats

import (
	"maps"
	"slices"

	"epbench/internal/figures"
	"epbench/internal/quantile"
	"epbench/report"
)

// healthGauges hold the suspects, the stalls and the link limit. Each sums up all the repeats
// of a case, so that an alert need not fire on one noisy record.
type healthGauges struct{ suspect, inconclusive, stalled, stallRank, limit gauge }

func newHealthGauges() *healthGauges {
	return &healthGauges{
		suspect:      gauge{name: "epbench_suspect_ratio", help: "The share of the case's records that name the host as a suspect."},
		inconclusive: gauge{name: "epbench_inconclusive_ratio", help: "The share of the case's records in which noise or too few nodes could hide a suspect."},
		stalled:      gauge{name: "epbench_stalled_time_ratio", help: "The share of the timed steps' time that went to stalled steps."},
		stallRank:    gauge{name: "epbench_stall_rank", help: "The last rank that a record names as the cause of stalls, or -1."},
		limit:        gauge{name: "epbench_link_limit_ratio", help: "The least time that the links allow, over the median step."},
	}
}

func (h *healthGauges) set(labels string, records []*report.Record) {
	h.setSuspects(labels, records)
	good, _ := figures.Split(records)
	h.setStalls(labels, good)
	h.setLimit(labels, good)
}

func (h *healthGauges) setSuspects(labels string, records []*report.Record) {
	counts := map[string]float64{}
	var inconclusive float64
	for _, r := range records {
		inconclusive += zeroOrOne(len(r.Inconclusive) > 0)
		hosts := map[string]bool{}
		for _, s := range r.Suspects {
			hosts[s.Host] = true
		}
		for host := range hosts {
			counts[host]++
		}
	}
	if inconclusive > 0 {
		h.inconclusive.set(labels, inconclusive/float64(len(records)))
	}
	for _, host := range slices.Sorted(maps.Keys(counts)) {
		h.suspect.set(labels+label("host", host), counts[host]/float64(len(records)))
	}
}

func (h *healthGauges) setStalls(labels string, records []*report.Record) {
	var shares []float64
	rank := -1
	for _, r := range records {
		switch {
		case r.Unstable != nil:
			shares = append(shares, r.Unstable.Share)
			if r.Unstable.Rank != nil {
				rank = *r.Unstable.Rank
			}
		case r.StepMicros != nil:
			shares = append(shares, 0)
		}
	}
	if shares != nil {
		h.stalled.set(labels, quantile.MidMedian(shares))
		h.stallRank.set(labels, float64(rank))
	}
}

func (h *healthGauges) setLimit(labels string, records []*report.Record) {
	shares := map[string][]float64{}
	for _, r := range records {
		if r.Limit != nil {
			shares[r.Limit.By] = append(shares[r.Limit.By], r.Limit.Share)
		}
	}
	for _, by := range slices.Sorted(maps.Keys(shares)) {
		h.limit.set(labels+label("by", by), quantile.MidMedian(shares[by]))
	}
}
