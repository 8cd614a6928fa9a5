// Package bench measures cases. The task's side seats ranks, starts them and
// makes a record of what they report; the rank's side holds the timing loop.
//
// It serves the epbench command, and cannot be driven from outside it.
package bench

import (
	"errors"
	"fmt"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/report"
)

// An Audience hears how a run goes, on the task that reports for the job.
type Audience interface {
	// Progress returns a function to call now and then with the steps taken, or
	// nil, and one to call at the end.
	Progress(title string, steps int) (update func(taken uint64), done func())
	Record(*report.Record) error
}

// ErrRefused marks an error that was found before anything was measured.
var ErrRefused = errors.New("cannot be measured")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

// Run measures the cases, each in fresh ranks, after checking that all of them
// can run. Sysfs is where this task finds its hardware described. Every task calls it with the same cases. A case that fails or has
// wrong data gives a record that says so, and the rest go on if they can.
func Run(task *job.Task, cases []config.Case, sysfs string, audience Audience) error {
	cluster, err := survey(task, cases[0], sysfs)
	if err != nil {
		return err
	}
	for _, c := range cases {
		if _, err := cluster.plan(c); err != nil {
			return err
		}
	}
	// Repeats are interleaved, so that drift does not fall on one case.
	var unwritten error
	left := cases[0].Repeat * len(cases)
	for repeat := range cases[0].Repeat {
		for _, c := range cases {
			p, err := cluster.plan(c)
			if err != nil {
				return err
			}
			record := p.measure(audience)
			record.Repeat = repeat
			if left--; task.Broken() && left > 0 {
				record.Error += fmt.Sprintf("; the job cannot go on, so %d more measurements were not taken", left)
			}
			if task.Reports() {
				if err := audience.Record(record); err != nil {
					unwritten = fmt.Errorf("write the result: %w", err)
				}
			}
			if task.Broken() {
				return unwritten
			}
		}
	}
	return unwritten
}

func (p *plan) measure(audience Audience) *report.Record {
	var watch func(uint64)
	if p.cluster.task.Reports() {
		samples, _ := p.Samples()
		var done func()
		watch, done = audience.Progress(p.Mode, p.Warmup+samples)
		defer done()
	}
	record := p.newRecord()
	results, err := p.launch(watch)
	if err == nil && p.cluster.task.Index == 0 {
		err = p.fill(record, results)
	}
	if err != nil {
		record.Status, record.Error = report.StatusFailed, err.Error()
	}
	if err := p.cluster.clearEtcd(); err != nil {
		record.Warnings = append(record.Warnings, err.Error())
	}
	return record
}

// launch runs the plan's ranks.
func (p *plan) launch(watch func(steps uint64)) (job.Results, error) {
	task, told := p.cluster.task, p.common
	p.cluster.launches++
	if p.Etcd != nil {
		told.Etcd = new(*p.Etcd)
		told.Etcd.Prefix += fmt.Sprint("/", p.cluster.launches)
	}
	run := job.Run{Ranks: p.ranksByTask, Watch: watch}
	for _, seat := range p.seats {
		if seat.Task == task.Index {
			run.Inputs = append(run.Inputs, job.Encode(assignment{told, seat}))
		}
	}
	if p.Paths.InTask() {
		run.Inside = func(rank *job.Rank) (job.Outcome, error) { return serve(rank, task.World) }
	}
	return task.Run(run)
}
