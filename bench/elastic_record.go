package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/report"
)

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
