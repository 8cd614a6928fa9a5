package bench

import (
	"encoding/json"
	"fmt"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/placement"
	"epbench/internal/ringbench"
	"epbench/report"
)

var ringMode = mode{
	name: config.ModeRing, needs: backends.Needs{Fabric: true}, ownFlag: "hops",
	place: (*placement.Cluster).PlaceRing, describe: describeRing, measure: measureRing, fill: fillRing,
}

func describeRing(p *placement.Placement, c *report.Config) {
	c.Sizes = p.Resolved.Sizes
	c.Hops = p.Asked.Hops
	// The ring checks what every loop delivered, and has no steps to check one by one.
	if asked := p.Asked; asked.Verify == config.VerifyEach {
		asked.Verify = config.VerifyEnds
		c.Verify = asked.Verify
		c.Sync = syncOf(asked)
	}
}

func allReduceSeries(size int) string { return fmt.Sprint("all-reduce ", size) }

func measureRing(w *worker) (series, error) {
	layout, err := w.resolved.Ring.Lay()
	if err != nil {
		return nil, err
	}
	local := ringbench.Local{
		Sysfs: w.assignment.Rank.Sysfs, Route: w.network.Verbs.Route, GIDIndex: w.network.Verbs.GIDIndex,
		Delay: w.fault.Delay(), Corrupt: w.fault.WantsCorruption(),
		Connected: func() { w.fault.BeginStep(0) },
	}
	var outcome ringbench.Outcome
	var allReduce [][]time.Duration
	err = w.noteLostTime(func() (err error) {
		outcome, allReduce, err = layout.Measure(w.group, local)
		return err
	})
	if err != nil {
		return nil, err
	}
	times := series{}
	for size, steps := range allReduce {
		times[allReduceSeries(size)] = steps
	}
	w.summary.Detail, err = json.Marshal(outcome)
	return times, err
}

func fillRing(p *placement.Placement, r *report.Record, res results) error {
	layout, err := p.Resolved.Ring.Lay()
	if err != nil {
		return err
	}
	outcomes, err := detailsOf[ringbench.Outcome](res.summaries)
	if err != nil {
		return err
	}
	allReduce := make([][]time.Duration, len(p.Resolved.Sizes))
	for size := range allReduce {
		allReduce[size] = res.Slowest[allReduceSeries(size)]
	}
	layout.Fill(r, outcomes, allReduce)
	return nil
}
