package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"epbench/internal/config"
	"epbench/report"
)

// An analysis looks for the straggler in the ranks' evidence. It never asks who took longest, since
// that is usually a rank that waits.
type analysis struct {
	record    *report.Record
	samples   []Sample // of the ranks that took steps
	tokens    []int    // by rank
	routings  int      // distinct ones among the timed steps
	sharesGPU bool     // so that the kernels' times are not a rank's own
}

// blame looks at the kernels last, because a slow link or a heavy load also slows the
// kernels that reach into a peer's memory, and would be mistaken for slow kernels.
func (a analysis) blame() *report.Blame {
	if len(a.samples) < 2 {
		return nil
	}
	lateHost := a.late("its host's own work takes", 2, func(e *Evidence) quartiles { return e.Host })
	blame := cmp.Or(lateHost, a.slowLink(), a.overloaded())
	if blame != nil || a.sharesGPU {
		return blame
	}
	factor := 2.0 // CPUs share their caches and their cores' units with other processes
	if a.record.Config.Device != config.DeviceCPU {
		factor = 1.5
	}
	return a.late("its kernels take", factor, func(e *Evidence) quartiles { return e.Kernels })
}

// matters says whether a loss of so many microseconds a step is worth reporting.
func (a analysis) matters(excess float64) bool {
	const leastShare, leastMicros = 0.05, 20
	return excess > max(leastShare*a.record.StepMicros.Min, leastMicros)
}

func (a analysis) name(rank int) string {
	return fmt.Sprintf("rank %d (%s)", rank, a.record.Ranks[rank].Host)
}

// A comparison has a figure for each sample, and the median of the others'.
type comparison struct{ own, others []float64 }

// peerMedians returns each rank's figure, and the median of the other ranks' figures. Ranks
// from n on have no peers to compare with, so they get their own. Of two middle values it
// takes the greater, which blames less.
func (a analysis) peerMedians(n int, figure func(Sample) float64) (c comparison) {
	var sorted []float64
	for _, sample := range a.samples {
		c.own = append(c.own, figure(sample))
		if sample.Rank.Rank < n {
			sorted = append(sorted, figure(sample))
		}
	}
	slices.Sort(sorted)
	c.others = slices.Clone(c.own)
	if len(sorted) < 2 {
		return c
	}
	middle := (len(sorted) - 1) / 2
	for i, value := range c.own[:len(sorted)] {
		c.others[i] = sorted[middle]
		if value <= sorted[middle] {
			c.others[i] = sorted[middle+1]
		}
	}
	return c
}

func (c comparison) ratio(i int) float64 { return (c.own[i] + 1) / (c.others[i] + 1) }

// loads are rows a step. Where ranks outnumber experts, the last receive none.
func (a analysis) loads(rows func(Sample) float64) (received, sent comparison) {
	c := a.record.Config
	return a.peerMedians(c.Experts+c.RedundantExperts, rows),
		a.peerMedians(len(a.tokens), func(s Sample) float64 { return float64(a.tokens[s.Rank.Rank]*c.TopK) * (1 - c.Drop) })
}

// late finds the rank whose own work takes longest beyond what its rows explain.
func (a analysis) late(what string, factor float64, work func(*Evidence) quartiles) (blame *report.Blame) {
	received, sent := a.loads(func(s Sample) float64 { return s.Evidence.Rows })
	usual := a.peerMedians(len(a.tokens), func(s Sample) float64 { return work(s.Evidence).Usual })
	var worst float64
	for i, sample := range a.samples {
		best, due := work(sample.Evidence).Best, usual.others[i]*max(1, received.ratio(i), sent.ratio(i))
		if excess := best - due; best > factor*due && a.matters(excess) && excess > worst {
			worst = excess
			blame = &report.Blame{Cause: report.CauseLate, Rank: sample.Rank.Rank, Sentence: fmt.Sprintf(
				"%s is late: %s %s a step, against the median peer's %s", a.name(sample.Rank.Rank), what, spellMicros(best), spellMicros(usual.others[i]))}
		}
	}
	return blame
}

// overloaded goes by the number of rows alone, which has no noise. Experts do not run in
// timed steps, so a step's time would show little of what such a load costs.
func (a analysis) overloaded() (blame *report.Blame) {
	const factor, deviations = 1.5, 5
	received, sent := a.loads(func(s Sample) float64 { return s.Rank.ReceivedRows })
	routings := float64(a.routings)
	if a.record.Mode == config.ModeCombine {
		routings = 1
	}
	var worst float64
	for _, load := range []struct {
		verb string
		comparison
	}{{"receives", received}, {"sends", sent}} {
		for i, sample := range a.samples {
			own, others := load.own[i], load.others[i]
			byChance := deviations * math.Sqrt((own+others)/routings)
			if own > factor*others && own-others > byChance && own-others > worst {
				worst = own - others
				blame = &report.Blame{Cause: report.CauseOverloaded, Rank: sample.Rank.Rank, Sentence: fmt.Sprintf(
					"%s is overloaded: it %s %.0f rows a step, against the median peer's %.0f", a.name(sample.Rank.Rank), load.verb, own, others)}
			}
		}
	}
	return blame
}

func spellMicros(value float64) string {
	if value >= 1000 {
		return fmt.Sprintf("%.1f ms", value/1000)
	}
	return fmt.Sprintf("%.1f us", value)
}
