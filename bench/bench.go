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
// can run. Every task calls it with the same cases. A case that fails or has
// wrong data gives a record that says so, and the rest go on if they can.
func Run(task *job.Task, cases []config.Case, audience Audience) error {
	cluster, err := survey(task)
	if err != nil {
		return err
	}
	for _, c := range cases {
		if _, err := cluster.plan(c); err != nil {
			return refusal{err}
		}
	}
	// Repeats are interleaved, so that drift does not fall on one case.
	var unwritten error
	for repeat := range cases[0].Repeat {
		for _, c := range cases {
			p, err := cluster.plan(c)
			if err != nil {
				return err
			}
			record := p.measure(task, audience)
			record.Repeat = repeat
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

func (p *plan) measure(task *job.Task, audience Audience) *report.Record {
	run := job.Run{Ranks: p.ranksByTask}
	for _, seat := range p.seats {
		if seat.Task == task.Index {
			run.Inputs = append(run.Inputs, job.Encode(assignment{p.common, seat}))
		}
	}
	if p.Paths.InTask() {
		run.Inside = func(rank *job.Rank) (job.Outcome, error) { return serve(rank, task.World) }
	}
	if task.Reports() {
		var done func()
		run.Watch, done = audience.Progress(p.Mode, p.Warmup+p.Iters)
		defer done()
	}

	record := p.newRecord(task)
	results, err := task.Run(run)
	if err == nil && task.Index == 0 {
		err = p.fill(record, results)
	}
	if err != nil {
		record.Status, record.Error = report.StatusFailed, err.Error()
	}
	return record
}
