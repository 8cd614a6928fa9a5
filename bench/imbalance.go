package bench

import (
	"encoding/binary"
	"slices"
)

// imbalance returns the ratio of the busiest rank's rows to the mean rank's, each summed over the timed steps. Masked
// ranks do not count. It is 0 if nothing was sent.
func imbalance(summaries []summary, rowsByRouting func(summary) []int64) float64 {
	summaries = unmasked(summaries)
	var busiest, all int64
	for routing := range rowsByRouting(summaries[0]) {
		var most int64
		for _, s := range summaries {
			rows := rowsByRouting(s)[routing]
			most = max(most, rows)
			all += rows
		}
		busiest += most
	}
	return float64(busiest) * float64(len(summaries)) / float64(max(all, 1))
}

// countUnmappedRows finds what this rank would have received in the timed steps
// with no expert map. Senders tell it, since only they know all their picks. All
// ranks call it together.
func (s *stepper) countUnmappedRows() error {
	work := s.pool.Work
	if work.Map.Layers == nil {
		return nil
	}
	// The counts are sent as varints, because most are small and those of every pair of ranks pass through task 0.
	parts := make([][]byte, work.Ranks())
	for index, routing := range s.pool.Routings {
		for rank, rows := range work.UnmappedRows(routing, index) {
			parts[rank] = binary.AppendUvarint(parts[rank], uint64(rows))
		}
		if err := s.group.Working(); err != nil {
			return err
		}
	}
	parts, err := s.group.Alltoall(parts)
	if err != nil {
		return err
	}
	uses := s.routingUses()
	received := make([]int64, len(uses))
	for source, part := range parts {
		if slices.Contains(s.asked.Mask, source) {
			continue
		}
		for routing := range received {
			rows, size := binary.Uvarint(part)
			received[routing] += int64(rows) * uses[routing]
			part = part[size:]
		}
	}
	s.worker.summary.UnmappedRowsByRouting = received
	return nil
}
