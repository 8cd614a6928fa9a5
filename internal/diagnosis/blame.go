package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"epbench/internal/config"
	"epbench/internal/suspects"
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

// conclude sets the record's suspects, and returns the one cause that is the straggler. It looks at the
// kernels last, because a slow link or a heavy load also slows the kernels that reach into
// a peer's memory, and would be mistaken for slow kernels.
func (a analysis) conclude() *report.Blame {
	if len(a.samples) < 2 {
		return nil
	}
	late := a.late("its host's own work takes", 2, func(e *Evidence) quartiles { return e.Host })
	links := a.findSlowLinks(!a.mixesNVLinkAndNetwork())
	blame := cmp.Or(a.latest(late), a.slowLink(links.slow), a.overloaded())
	if blame == nil && !a.sharesGPU {
		late = a.lateInKernels()
		blame = a.latest(late)
	}
	a.nameSuspects(links, late)
	if blame != nil && blame.Cause == report.CauseOverloaded {
		a.record.Inconclusive = append(a.record.Inconclusive, "kernels were not judged, since the load is uneven")
	}
	// Links that are slow in no pattern of parts may only be far apart, so the median has the last word.
	if a.record.Suspects == nil && links.slow != nil {
		blame = cmp.Or(a.slowLink(a.findSlowLinks(false).slow), a.overloaded())
	}
	return blame
}

func (a analysis) lateInKernels() []suspects.LateRank {
	factor := 2.0 // CPUs share their caches and their cores' units with other processes
	if a.record.Config.Device != config.DeviceCPU {
		factor = 1.5
	}
	late := a.late("its kernels take", factor, func(e *Evidence) quartiles { return e.Kernels })
	for i := range late {
		late[i].InKernels = true
	}
	return late
}

func (a analysis) latest(late []suspects.LateRank) *report.Blame {
	if len(late) == 0 {
		return nil
	}
	return &report.Blame{Cause: report.CauseLate, Rank: late[0].Rank, Sentence: a.name(late[0].Rank) + " is late: " + late[0].Detail}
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

// late finds the ranks whose own work takes longer than their rows explain, the latest first.
func (a analysis) late(what string, factor float64, work func(*Evidence) quartiles) (late []suspects.LateRank) {
	received, sent := a.loads(func(s Sample) float64 { return s.Evidence.Rows })
	usual := a.peerMedians(len(a.tokens), func(s Sample) float64 { return work(s.Evidence).Usual })
	excess := map[int]float64{}
	for i, sample := range a.samples {
		best, due := work(sample.Evidence).Best, usual.others[i]*max(1, received.ratio(i), sent.ratio(i))
		if best > factor*due && a.matters(best-due) {
			excess[sample.Rank.Rank] = best - due
			late = append(late, suspects.LateRank{Rank: sample.Rank.Rank, Detail: fmt.Sprintf(
				"%s %s a step, against the median peer's %s", what, spellMicros(best), spellMicros(usual.others[i]))})
		}
	}
	slices.SortStableFunc(late, func(a, b suspects.LateRank) int { return cmp.Compare(excess[b.Rank], excess[a.Rank]) })
	return late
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
