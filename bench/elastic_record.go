package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/workload"
	"epbench/report"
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

// fillElastic recounts the checks phase by phase, because a rank's latest summary covers only its last phase, and rank
// 0 may not have run at all.
func fillElastic(p *placement.Placement, r *report.Record, res results) error {
	r.Status = report.StatusOK
	r.Error = ""
	r.Verified = report.Verified{}
	var steps []time.Duration
	for i, ofPhase := range res.phases {
		summaries := make([]summary, len(ofPhase.Summaries))
		for rank, encoded := range ofPhase.Summaries {
			if len(encoded) == 0 {
				continue
			}
			if err := json.Unmarshal(encoded, &summaries[rank]); err != nil {
				return err
			}
			if summaries[rank].Settings != nil {
				noteLibraries(r, summaries[rank])
			}
		}
		verdict := report.Record{Ranks: r.Ranks}
		tallyChecks(&verdict, summaries)
		if verdict.Status == report.StatusWrong && r.Status == report.StatusOK {
			r.Status = verdict.Status
			r.Error = fmt.Sprintf("phase %d: %s", i, verdict.Error)
		}
		r.Verified.Checked += verdict.Verified.Checked
		r.Verified.Wrong += verdict.Verified.Wrong
		r.Verified.Rule = cmp.Or(verdict.Verified.Rule, r.Verified.Rule)

		phase := describePhase(p.Asked.Plan, res.phases, i, summaries)
		phase.Verified = verdict.Verified
		r.Phases = append(r.Phases, phase)
		steps = append(steps, ofPhase.Slowest[stepSeries]...)
	}
	r.StepMicros = report.Summarize(steps, time.Microsecond)
	return nil
}

func describePhase(plan config.Phases, phases []job.Results, i int, summaries []summary) report.Phase {
	slowest := phases[i].Slowest
	phase := report.Phase{
		Active: []int{}, Killed: []int{}, Joined: plan.Joining(i), Left: plan.Leaving(i), PIDs: []int{},
		StepMicros: report.Summarize(slowest[stepSeries], time.Microsecond), InitMillis: millis(slowest[initSeries]),
		DetectMillis: millis(slowest[detectSeries]), DetectOnNodeMillis: millis(slowest[detectOnNodeSeries]), RecoverMillis: millis(slowest[recoverSeries]),
	}
	if len(phase.Joined) > 0 {
		phase.ConnectMillis = millis(slowest[connectSeries])
	}
	if len(phase.Left) > 0 {
		phase.DisconnectMillis = millis(phases[i-1].Slowest[disconnectSeries])
	}
	for _, loss := range phases[i].Losses {
		if loss.Planned {
			phase.Killed = append(phase.Killed, loss.Rank)
		} else {
			phase.Lost = append(phase.Lost, loss.Rank)
		}
	}
	slices.Sort(phase.Killed)
	slices.Sort(phase.Lost)
	for rank, s := range summaries {
		if s.Rank.PID != 0 {
			phase.Active = append(phase.Active, rank)
			phase.PIDs = append(phase.PIDs, s.Rank.PID)
			phase.ReceivedRows += s.Rank.ReceivedRows
		}
	}
	phase.ReceivedRows /= float64(max(len(phase.Active), 1))
	return phase
}

// millis gives the one time of a series, if it has one.
func millis(times []time.Duration) *float64 {
	if len(times) == 0 {
		return nil
	}
	return new(float64(times[0]) / float64(time.Millisecond))
}
