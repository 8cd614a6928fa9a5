package selftest

import (
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/lists"
	"epbench/report"
)

var connection = group{"connection", false, []Check{
	check("connect", "all ranks connect, and take a step", control(config.TestConnect, 1).unless(needsPeer)),
	check("disconnect", "a rank unmaps its peers' memory, and keeps the rows that they sent", drill(config.DrillDisconnect).unless(needsPeer)),
	check("reconnect", "ranks connect again on the same buffers, and take a step", control(config.TestReconnect, 1).unless(needsPeer)),
	check("one-at-a-time", "ranks join one by one and leave one by one, with steps in between", elastic(oneAtATime)),
	check("barrier", "no rank leaves a barrier before the last one has entered it", drill(config.DrillBarrier).unless(needsPeer)),
}}

// oneAtATime adds and removes ranks singly up to a limit, and the rest of a large job in one phase,
// because each phase starts processes.
func oneAtATime(_ *config.Case, all []int) (plan config.Phases) {
	const mostSingly = 16
	for size := 1; size < len(all) && size <= mostSingly; size++ {
		plan = append(plan, config.Phase{Active: all[:size]})
	}
	plan = append(plan, config.Phase{Active: all})
	for size := min(len(all)-1, mostSingly); size > 0; size-- {
		plan = append(plan, config.Phase{Active: all[len(all)-size:]})
	}
	return plan
}

// elastic follows a plan for all the job's ranks.
func elastic(plan func(c *config.Case, all []int) config.Phases) run {
	return inMode(config.ModeElastic).with(func(c *config.Case, ranks int) {
		c.UseEtcd = false // elastic runs refuse --use-etcd
		c.Plan = plan(c, lists.Below(ranks))
	}).unless(needsPeer).judged(func(c config.Case, r *report.Record) error {
		if err := succeeded(c, r); err != nil {
			return err
		}
		return matchesPlan(c.Plan, r)
	})
}

// matchesPlan requires that each phase ended with the planned ranks and with correct data.
func matchesPlan(plan config.Phases, r *report.Record) error {
	if len(r.Phases) != len(plan) {
		return fmt.Errorf("%d of %d phases were finished", len(r.Phases), len(plan))
	}
	for i, got := range r.Phases {
		if want := plan[i]; !slices.Equal(got.Active, want.Active) || !slices.Equal(got.Killed, want.Killed) {
			return fmt.Errorf("phase %d: ranks %v finished and %v were killed; expected %v and %v", i, got.Active, got.Killed, want.Active, want.Killed)
		}
		if err := allCorrect(got.Verified); err != nil {
			return fmt.Errorf("phase %d: %w", i, err)
		}
	}
	return nil
}
