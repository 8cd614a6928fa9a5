package bench

import (
	"encoding/json"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/pairs"
	"epbench/internal/placement"
	"epbench/internal/workload"
	"epbench/report"
)

var pairsMode = mode{
	name: config.ModePairs, needs: backends.Needs{Fabric: true}, ownFlag: "window",
	hasNoSteps: true,
	check:      pairs.Check, measure: measurePairs, fill: fillPairs,
	footprint: func(p *placement.Placement, _ int, _ workload.Flow, _ engine.Footprint) engine.Footprint {
		return engine.Footprint{OnDevice: float64(pairs.BufferSize(p.Asked, p.Resolved.Sizes))}
	},
	describe: func(p *placement.Placement, c *report.Config) {
		c.Sizes = p.Resolved.Sizes
		if p.Asked.Window > 1 {
			c.Window = p.Asked.Window
		}
	},
}

func measurePairs(w *worker) (series, error) {
	fabric, err := w.network.OpenFabric(w.device)
	if err != nil {
		return nil, err
	}
	timer, err := pairs.NewTimer(w.assignment, w.group, w.device, fabric, w.fault)
	if err != nil {
		return nil, err
	}
	if err := fabric.Connect(); err != nil {
		return nil, err
	}
	if err := timer.TimeAllPeers(); err != nil {
		return nil, err
	}
	if err := fabric.Barrier(); err != nil {
		return nil, err
	}
	if err := w.tearDown(fabric.Disconnect, fabric.Close); err != nil {
		return nil, err
	}
	w.summary.Tally = timer.Tally
	w.summary.Detail, err = json.Marshal(timer.Findings)
	return nil, err
}

func fillPairs(p *placement.Placement, r *report.Record, res results) error {
	findings, err := detailsOf[pairs.Findings](res.summaries)
	if err != nil {
		return err
	}
	pairs.Fill(r, findings)
	r.Warnings = append(r.Warnings, pairs.WarnOfWindow(p)...)
	return nil
}
