package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/report"
)

func prepareElastic(p *plan) error {
	takesPart := func(phase config.Phase) bool { return slices.Contains(phase.Active, p.Inject.Rank) }
	switch misfit := p.Plan.Fit(len(p.seats)); {
	case p.Plan == nil:
		return refusal{errors.New("--mode=elastic needs --plan, a file that lists each phase's ranks")}
	case misfit != nil:
		return refusal{fmt.Errorf("--plan: %w", misfit)}
	case p.UseEtcd:
		return refusal{errors.New("--mode=elastic cannot --use-etcd: a killed rank's metadata would stay there, and pass for its replacement's")}
	case p.Dump != "":
		return refusal{errors.New("--mode=elastic cannot --dump: ranks end in different phases, so their files would not be of one step; use --mask")}
	case p.Inject.Kind != "" && !slices.ContainsFunc(p.Plan, takesPart):
		return refusal{fmt.Errorf("--inject=%v would prove nothing, since rank %d is in no phase of the plan", p.Inject, p.Inject.Rank)}
	}
	return nil
}

// growthBySpares is a low estimate of what comebacks multiply a rank's buffers
// by. Each over the network takes more than half of a peer's share again.
func (p *plan) growthBySpares(rank int) float64 {
	most := 0
	for phase := range p.Plan {
		if slices.Contains(p.Plan.Joining(phase), rank) {
			mapped := func(peer int) bool { return p.Paths.MapsInside() && p.NodeOf[peer] == p.NodeOf[rank] }
			most = max(most, len(slices.DeleteFunc(p.Plan.Comebacks(rank, phase), mapped)))
		}
	}
	return 1 + float64(most)/float64(2*len(p.seats))
}

// launchPhases keeps each phase's results for fillElastic. On task 0 it returns
// each rank's latest summary, even beside an error.
func (p *plan) launchPhases(run job.Run) (latest job.Results, err error) {
	stages := make([][]int, len(p.Plan))
	for i, phase := range p.Plan {
		stages[i] = phase.Ranks()
	}
	if watch := run.Watch; watch != nil {
		run.Watch = func(steps uint64) { watch(steps / uint64(len(stages))) }
	}
	if p.phases, err = p.cluster.task.RunStages(run, stages); p.phases == nil {
		return latest, err
	}
	latest.Summaries = slices.Repeat([][]byte{[]byte("{}")}, len(p.seats))
	for _, results := range p.phases {
		for rank, summary := range results.Summaries {
			if len(summary) > 0 {
				latest.Summaries[rank] = summary
			}
		}
	}
	return latest, err
}

// fillElastic judges the phases afresh, as the latest summaries hold only the
// latest tallies, and rank 0 need not be among them.
func fillElastic(p *plan, r *report.Record, _ []summary, _ series) error {
	r.Status, r.Error, r.Verified = report.StatusOK, "", report.Verified{}
	var steps []time.Duration
	for i, results := range p.phases {
		summaries := make([]summary, len(results.Summaries))
		for rank, encoded := range results.Summaries {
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
		judge(&verdict, summaries)
		if verdict.Status == report.StatusWrong && r.Status == report.StatusOK {
			r.Status, r.Error = verdict.Status, fmt.Sprintf("phase %d: %s", i, verdict.Error)
		}
		r.Verified.Checked += verdict.Verified.Checked
		r.Verified.Wrong += verdict.Verified.Wrong

		phase := p.describePhase(i, summaries)
		phase.Verified = verdict.Verified
		r.Phases, steps = append(r.Phases, phase), append(steps, results.Slowest[stepSeries]...)
	}
	r.StepMicros = report.Summarize(steps, time.Microsecond)
	return nil
}

func (p *plan) describePhase(i int, summaries []summary) report.Phase {
	slowest := p.phases[i].Slowest
	phase := report.Phase{
		Active: []int{}, Killed: []int{}, Joined: p.Plan.Joining(i), Left: p.Plan.Leaving(i), PIDs: []int{},
		StepMicros: report.Summarize(slowest[stepSeries], time.Microsecond), InitMillis: millis(slowest[initSeries]),
		DetectMillis: millis(slowest[detectSeries]), DetectOnNodeMillis: millis(slowest[detectOnNodeSeries]), RecoverMillis: millis(slowest[recoverSeries]),
	}
	if len(phase.Joined) > 0 {
		phase.ConnectMillis = millis(slowest[connectSeries])
	}
	if len(phase.Left) > 0 {
		phase.DisconnectMillis = millis(p.phases[i-1].Slowest[disconnectSeries])
	}
	for _, loss := range p.phases[i].Losses {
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
			phase.Active, phase.PIDs = append(phase.Active, rank), append(phase.PIDs, s.Rank.PID)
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
