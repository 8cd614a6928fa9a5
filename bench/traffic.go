package bench

import (
	"epbench/internal/network"
	"epbench/report"
)

// timedBytesPerCopy is what one copy of a token counts for in the halves that are timed.
func (s *stepper) timedBytesPerCopy() (bytes int64) {
	dispatchBytes, combineBytes := s.pool.RowBytes()
	if s.timed.dispatch {
		bytes += dispatchBytes
	}
	if s.timed.combine {
		bytes += combineBytes
	}
	return bytes
}

// traffic is the bytes of this rank's tokens in a mean timed step.
func (s *stepper) traffic() (t report.Traffic) {
	copyBytes := s.timedBytesPerCopy()
	for routing, uses := range s.routingUses() {
		if uses == 0 {
			continue
		}
		v := s.pool.Volume(routing, s.worker.resolved.NodeOf, s.asked.Mask)
		for i, copies := range []int64{v.ByPick, v.OffRank, v.OffNode, v.ByPick, v.ByRank, v.ByNode} {
			*figuresOf(&t)[i] += float64(uses*copies) * float64(copyBytes)
		}
		_ = s.group.Working() // if the job has failed, sending the results reports it
	}
	return divided(t, float64(s.asked.Iters))
}

// meanTraffic divides each rank's bytes by its divisor, and returns the mean over the ranks that took steps.
func meanTraffic(summaries []summary, divisor func(summary) float64) *report.Traffic {
	var sum report.Traffic
	summaries = unmasked(summaries)
	for _, s := range summaries {
		own := divided(s.Bytes, divisor(s))
		for i, figure := range figuresOf(&own) {
			*figuresOf(&sum)[i] += *figure
		}
	}
	return new(divided(sum, float64(len(summaries))))
}

func figuresOf(t *report.Traffic) []*float64 {
	return []*float64{&t.Logical, &t.OffRank, &t.OffNode, &t.ByPick, &t.ByRank, &t.ByNode}
}

func divided(t report.Traffic, by float64) report.Traffic {
	for _, figure := range figuresOf(&t) {
		*figure /= by
	}
	return t
}

func (s *summary) traffic() network.RankTraffic {
	return network.RankTraffic{Report: s.Network, OffRank: s.Bytes.OffRank, OffNode: s.Bytes.OffNode}
}
