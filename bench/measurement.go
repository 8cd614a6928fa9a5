package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"epbench/internal/job"
	"epbench/internal/network"
	"epbench/internal/placement"
	"epbench/report"
)

// A measurement is one launch of a placed case, as a task sees it.
type measurement struct {
	mode      mode
	placement *placement.Placement
	// forSelftest leaves out the extra steps, and keeps the ranks' output even if all went well.
	forSelftest bool
}

// results are what the ranks reported. Only task 0 has any.
type results struct {
	job.Results
	// summaries are the Summaries, decoded.
	summaries []summary
	// phases are those of an elastic run.
	phases []job.Results
}

// run starts the ranks and makes the record. All tasks call it together.
func (m *measurement) run(audience Audience) *report.Record {
	p := m.placement
	run := newRun(p, m.forSelftest)
	if p.Cluster.Task.Reports() {
		var done func()
		run.Watch, done = m.announce(audience)
		defer done()
	}
	p.Cluster.ReleaseFiles()
	record := m.newRecord()
	job.TakeTails() // discards what the trials printed

	res, err := m.launch(run)
	if err != nil {
		record.Stderr = failureOutput(p.Cluster.Task, err)
	} else if m.forSelftest {
		record.Stderr = linesOf(gatherTails(p.Cluster.Task), len(p.Ranks))
	}
	// An elastic run has results even if it failed.
	if res.Summaries != nil {
		err = cmp.Or(err, m.fill(record, &res))
		judgeContention(record)
		m.showTimeline(audience, record, res)
	}
	if err != nil {
		markFailed(record, err)
	}
	// Only task 0 learns of wrong data, so the record can quote only that task's ranks.
	if tails := job.TakeTails(); record.Status != report.StatusOK && record.Stderr == nil {
		record.Stderr = linesOf(tails, mostTails)
	}
	if err := p.Cluster.ClearEtcd(); err != nil {
		record.Warnings = append(record.Warnings, err.Error())
	}
	return record
}

// announce tells the audience what is coming, and returns its functions for progress.
func (m *measurement) announce(audience Audience) (update func(taken uint64), done func()) {
	p := m.placement
	if announcer, ok := audience.(Announcer); ok {
		planned := m.newRecord()
		for rank, place := range p.Ranks {
			if p.OnGPU() {
				planned.Ranks[rank].GPUInfo = &report.GPU{Model: place.GPU.Name}
			}
		}
		announcer.Announce(Start{Planned: planned, Urgent: p.Urgent, InTask: p.Resolved.Paths.InTask()})
	} else if p.Urgent != "" {
		urgentWarning.Do(func() { fmt.Fprintln(os.Stderr, "epbench: warning:", p.Urgent) })
	}
	samples, _ := p.Asked.Samples()
	return audience.Progress(p.Asked.Mode, p.Asked.Warmup+samples)
}

func (m *measurement) launch(run job.Run) (results, error) {
	if m.mode.launch != nil {
		return m.mode.launch(m.placement, run)
	}
	res, err := m.placement.Cluster.Task.Run(run)
	return results{Results: res}, err
}

func newRun(p *placement.Placement, plain bool) job.Run {
	run := p.NewRun(plain)
	if p.Resolved.Paths.InTask() {
		run.Inside = func(rank *job.Rank) (job.Outcome, error) { return serve(rank, p.Cluster.Task.World) }
	}
	return run
}

// runTrial runs ranks that only show whether their paths work. A trial never runs
// inside the task, since its failure there would end the job.
func runTrial(p *placement.Placement) (whyNotRDMA string, err error) {
	res, err := p.Cluster.Task.Run(p.NewRun(true))
	if err != nil {
		return "", err
	}
	var traffic []network.RankTraffic
	for _, encoded := range res.Summaries {
		var s summary
		// Only task 0 has summaries, and it must reach the collective below. An unreadable one counts as empty.
		_ = json.Unmarshal(encoded, &s)
		traffic = append(traffic, s.traffic())
	}
	if traffic != nil {
		whyNotRDMA = network.WhyPortsIdled(p, traffic)
	}
	verdicts, err := job.Allgather(p.Cluster.Task, whyNotRDMA)
	if err != nil {
		return "", err
	}
	return verdicts[0], nil
}

// urgentWarning prints the warning only once in a series of cases.
var urgentWarning sync.Once
