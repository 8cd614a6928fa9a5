package bench

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/workload"
)

func checkElastic(p *placement.Placement) (warnings []string, err error) {
	switch misfit := p.Asked.Plan.Fit(len(p.Ranks)); {
	case p.Asked.Plan == nil:
		return nil, errors.New("--mode=elastic needs --plan, a file that lists each phase's ranks")
	case misfit != nil:
		return nil, fmt.Errorf("--plan: %w", misfit)
	case p.Asked.UseEtcd:
		return nil, errors.New("--mode=elastic does not support --use-etcd: a killed rank's metadata would be mistaken for its replacement's")
	case p.Asked.Dump != "":
		return nil, errors.New("--mode=elastic does not support --dump: ranks end in different phases, so their files would come from different steps; use --mask")
	}
	for _, fault := range p.Asked.Inject {
		takesPart := func(phase config.Phase) bool { return slices.Contains(phase.Active, fault.Rank) }
		if !slices.ContainsFunc(p.Asked.Plan, takesPart) {
			return nil, fmt.Errorf("--inject=%v would prove nothing, since rank %d is in no phase of the plan", fault, fault.Rank)
		}
	}
	return nil, nil
}

// withSpares adds a low estimate of the spare buffers for peers that rejoin. Each rejoin over the network needs more
// than half as much memory again as that peer had.
func withSpares(p *placement.Placement, rank int, flow workload.Flow, need engine.Footprint) engine.Footprint {
	if p.UnmappedPicks(flow) == 0 {
		return need
	}
	most := 0
	for phase := range p.Asked.Plan {
		if slices.Contains(p.Asked.Plan.Joining(phase), rank) {
			mapped := func(peer int) bool {
				return p.Resolved.Paths.MapsInside() && p.Resolved.NodeOf[peer] == p.Resolved.NodeOf[rank]
			}
			most = max(most, len(slices.DeleteFunc(p.Asked.Plan.Rejoins(rank, phase), mapped)))
		}
	}
	need.OnDevice *= 1 + float64(most)/float64(2*len(p.Ranks))
	return need
}

// launchPhases runs the plan, and keeps each phase's results for fillElastic. On task 0 it returns each rank's latest
// summary, even with an error.
func launchPhases(p *placement.Placement, run job.Run) (latest results, err error) {
	stages := make([][]int, len(p.Asked.Plan))
	for i, phase := range p.Asked.Plan {
		stages[i] = phase.Ranks()
	}
	if watch := run.Watch; watch != nil {
		run.Watch = func(steps uint64) { watch(steps / uint64(len(stages))) }
	}
	latest.phases, err = p.Cluster.Task.RunStages(run, stages)
	if latest.phases == nil {
		return latest, err
	}
	latest.Summaries = slices.Repeat([][]byte{[]byte("{}")}, len(p.Ranks))
	for _, phase := range latest.phases {
		for rank, summary := range phase.Summaries {
			if len(summary) > 0 {
				latest.Summaries[rank] = summary
			}
		}
	}
	return latest, err
}
