package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"epbench/internal/config"
	"epbench/report"
)

// An inquiry weighs the ranks' evidence. It never asks who took longest, since
// that is usually a rank that waits.
type inquiry struct {
	record     *report.Record
	witnesses  []summary // the ranks that took steps
	tokens     []int     // by rank
	routings   int       // distinct ones among the timed steps
	takesTurns bool      // on a GPU, so that kernels' times are not a rank's own
}

// blame tries first the causes that would pass for the later ones: a slow link
// or a heavy load also slows the kernels that reach into a peer's memory.
func (q inquiry) blame() *report.Blame {
	if len(q.witnesses) < 2 {
		return nil
	}
	lateHost := q.late("its host's own work takes", 2, func(e *evidence) pace { return e.Host })
	blame := cmp.Or(lateHost, q.slowLink(), q.overloaded())
	if blame != nil || q.takesTurns {
		return blame
	}
	factor := 2.0 // CPUs share their caches and their cores' units with strangers
	if q.record.Config.Device == config.DeviceCUDA {
		factor = 1.5
	}
	return q.late("its kernels take", factor, func(e *evidence) pace { return e.Kernels })
}

// matters says whether so many microseconds a step are worth a name.
func (q inquiry) matters(excess float64) bool {
	const leastShare, leastMicros = 0.05, 20
	return excess > max(leastShare*q.record.StepMicros.Min, leastMicros)
}

func (q inquiry) name(rank int) string {
	return fmt.Sprintf("rank %d (%s)", rank, q.record.Ranks[rank].Host)
}

// A comparison has a figure for each witness, and the median of the others'.
type comparison struct{ own, others []float64 }

// compare sets the witnesses below a rank beside each other, and the rest beside
// themselves. It takes the greater of two middle values, which blames less.
func (q inquiry) compare(below int, figure func(summary) float64) (c comparison) {
	var sorted []float64
	for _, w := range q.witnesses {
		if c.own = append(c.own, figure(w)); w.Rank.Rank < below {
			sorted = append(sorted, figure(w))
		}
	}
	slices.Sort(sorted)
	c.others = slices.Clone(c.own)
	if len(sorted) < 2 {
		return c
	}
	middle := (len(sorted) - 1) / 2
	for i, value := range c.own[:len(sorted)] {
		if c.others[i] = sorted[middle]; value <= sorted[middle] {
			c.others[i] = sorted[middle+1]
		}
	}
	return c
}

func (c comparison) ratio(i int) float64 { return (c.own[i] + 1) / (c.others[i] + 1) }

// loads are rows a step. Where ranks outnumber experts, the last receive none.
func (q inquiry) loads(rows func(summary) float64) (received, sent comparison) {
	c := q.record.Config
	return q.compare(c.Experts, rows),
		q.compare(len(q.tokens), func(s summary) float64 { return float64(q.tokens[s.Rank.Rank]*c.TopK) * (1 - c.Drop) })
}

// late finds the rank whose own work takes longest beyond what its rows explain.
func (q inquiry) late(what string, factor float64, work func(*evidence) pace) (blame *report.Blame) {
	received, sent := q.loads(func(s summary) float64 { return s.Evidence.Rows })
	usual := q.compare(len(q.tokens), func(s summary) float64 { return work(s.Evidence).Usual })
	var worst float64
	for i, w := range q.witnesses {
		best, due := work(w.Evidence).Best, usual.others[i]*max(1, received.ratio(i), sent.ratio(i))
		if excess := best - due; best > factor*due && q.matters(excess) && excess > worst {
			worst, blame = excess, &report.Blame{Cause: report.CauseLate, Rank: w.Rank.Rank, Sentence: fmt.Sprintf(
				"%s is late: %s %s a step, against the median peer's %s", q.name(w.Rank.Rank), what, spellMicros(best), spellMicros(usual.others[i]))}
		}
	}
	return blame
}

// overloaded goes by rows alone, which no noise touches. Experts do not run in
// timed steps, so a step's time would show little of what such a load costs.
func (q inquiry) overloaded() (blame *report.Blame) {
	const factor, deviations = 1.5, 5
	received, sent := q.loads(func(s summary) float64 { return s.Rank.ReceivedRows })
	routings := float64(q.routings)
	if q.record.Mode == config.ModeCombine {
		routings = 1
	}
	var worst float64
	for _, load := range []struct {
		verb string
		comparison
	}{{"receives", received}, {"sends", sent}} {
		for i, w := range q.witnesses {
			own, others := load.own[i], load.others[i]
			byChance := deviations * math.Sqrt((own+others)/routings)
			if own > factor*others && own-others > byChance && own-others > worst {
				worst, blame = own-others, &report.Blame{Cause: report.CauseOverloaded, Rank: w.Rank.Rank, Sentence: fmt.Sprintf(
					"%s is overloaded: it %s %.0f rows a step, against the median peer's %.0f", q.name(w.Rank.Rank), load.verb, own, others)}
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
