package bench

import "epbench/report"

// traffic is the bytes of this rank's picks in a mean timed step.
func (m *meter) traffic() report.Traffic {
	dispatchBytes, combineBytes := m.sizes.RowBytes()
	var pickBytes int64
	if m.dispatches {
		pickBytes += dispatchBytes
	}
	if m.combines {
		pickBytes += combineBytes
	}
	self := m.group.Rank()
	var all, offRank, offNode int64
	for routing, uses := range m.routingUses {
		for rank, picks := range m.sizes.PicksTo(routing) {
			all += uses * picks
			if rank != self {
				offRank += uses * picks
			}
			if m.NodeOf[rank] != m.NodeOf[self] {
				offNode += uses * picks
			}
		}
	}
	bytes := func(picks int64) float64 { return float64(picks) * float64(pickBytes) / float64(m.Iters) }
	return report.Traffic{Logical: bytes(all), OffRank: bytes(offRank), OffNode: bytes(offNode)}
}

// meanTraffic is the mean over ranks of each one's bytes, divided by something of its own.
func meanTraffic(summaries []summary, divisor func(summary) float64) *report.Traffic {
	var sum report.Traffic
	for _, s := range summaries {
		sum.Logical += s.Bytes.Logical / divisor(s)
		sum.OffRank += s.Bytes.OffRank / divisor(s)
		sum.OffNode += s.Bytes.OffNode / divisor(s)
	}
	ranks := float64(len(summaries))
	return &report.Traffic{Logical: sum.Logical / ranks, OffRank: sum.OffRank / ranks, OffNode: sum.OffNode / ranks}
}
