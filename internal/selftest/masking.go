package selftest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/report"
)

// maskTimeout is how long a rank may be unresponsive before it is masked. It is short, to keep the checks
// quick, and grows with --timeout for slow machines.
func maskTimeout(timeout time.Duration) time.Duration {
	return min(timeout, max(3*time.Second, timeout/20))
}

var changingMasks = drill(config.DrillMasks).unless(needsPeer)

var masking = group{"masking", true, []Check{
	check("one-rank", "steps leave out a rank that --mask names", stepping.with(maskOne).unless(needsPeer)),
	check("set-query-clear", "masks change between steps, down to one rank and back to all", changingMasks, changingMasks.with(underHT)),
	check("edge-shapes", "the same, where masks take away a token's only expert, or the only tokens", changingMasks.with(func(c *config.Case, ranks int) {
		c.Experts, c.TopK, c.Hidden, c.Drop = max(1, ranks-1), 1, 129, 0.2
		c.TokensByRank = append(make([]int, ranks-1), 33)
	})),
	check("dead-peer", "a rank is killed at three points of a step, and each time masked and replaced", elastic(func(c *config.Case, all []int) config.Phases {
		return killing(rankToFail(c, len(all)), 3, all)
	})),
	check("dead-rank-0", "rank 0 is killed, masked and replaced, under ht", elastic(func(_ *config.Case, all []int) config.Phases {
		return killing(0, 1, all)
	}).with(underHT)),
	check("silent-peer", "a rank that hangs is masked, and the ranks that wait for it are not", elastic(withFault(config.Hang)).judged(survivedSilence)),
	check("slow-peer", "a rank that is late by a third of the timeout is not masked", elastic(withFault(config.Delay))),
}}

// rankToFail is the last rank, unless --inject already names that one.
func rankToFail(c *config.Case, ranks int) int {
	if len(c.Inject.For(ranks-1)) > 0 {
		return max(0, ranks-2)
	}
	return ranks - 1
}

func maskOne(c *config.Case, ranks int) { c.Mask = []int{rankToFail(c, ranks)} }

// killing relies on elastic runs to choose the point of a kill by its phase.
func killing(rank, times int, all []int) config.Phases {
	killAndReplace := config.Phases{{Active: allBut(rank, all), Killed: []int{rank}}, {Active: all}}
	return append(config.Phases{{Active: all}}, slices.Repeat(killAndReplace, times)...)
}

func allBut(rank int, all []int) []int { return slices.Delete(slices.Clone(all), rank, rank+1) }

// withFault injects a fault into the last rank, replacing any from --inject.
func withFault(kind string) func(*config.Case, []int) config.Phases {
	return func(c *config.Case, all []int) config.Phases {
		c.Timeout, c.Warmup, c.Iters = maskTimeout(c.Timeout), 0, 1
		c.Inject = config.Injections{{Kind: kind, Rank: len(all) - 1, Delay: c.Timeout / 3}}
		return config.Phases{{Active: all}}
	}
}

// survivedSilence expects a failed record, since the plan does not include the loss.
func survivedSilence(c config.Case, r *report.Record) error {
	silent := c.Inject[0].Rank
	if len(r.Phases) == 0 {
		return fmt.Errorf("the other ranks did not continue without rank %d: %s", silent, r.Error)
	}
	if lost := r.Phases[0].Lost; !slices.Equal(lost, []int{silent}) {
		return fmt.Errorf("rank %d stopped responding, but the masked ranks are %v: %s", silent, lost, cmp.Or(r.Error, "no error"))
	}
	return matchesPlan(config.Phases{{Active: allBut(silent, c.Plan[0].Active)}}, r)
}
