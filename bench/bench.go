// Package bench measures cases. The task's side seats ranks, starts them and
// makes a record of what they report; the rank's side holds the timing loop.
//
// It serves the epbench command, and cannot be driven from outside it.
package bench

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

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

// Run measures the cases as Sweep does, after checking that all of them can run.
func Run(task *job.Task, cases []config.Case, sysfs string, audience Audience) error {
	s := newSurveys(task, sysfs)
	for _, c := range cases {
		if _, err := s.plan(c); err != nil {
			return err
		}
	}
	return s.measureAll(cases, nil, 0, audience)
}

// Sweep takes the measurements that are not stored yet, each in fresh ranks.
// Sysfs is where this task finds its hardware described. Every task calls it
// with the same cases. A case that cannot run, fails or has wrong data gives a
// record that says so, and the rest go on if they can.
func Sweep(task *job.Task, cases []config.Case, stored config.Stored, sysfs string, audience Audience) error {
	s := newSurveys(task, sysfs)
	if _, err := s.clusterFor(config.Case{Device: config.DeviceCPU}); err != nil {
		return err // which no case could get past
	}
	return s.measureAll(cases, stored, stopAllowance, audience)
}

// stopAllowance is how much later than a rank, or another node, the reporting
// task may get the signal that stops a job. A case which that cuts short has
// not failed, and must stay unrecorded for --resume to measure it.
const stopAllowance = time.Second

func (s *surveys) measureAll(cases []config.Case, stored config.Stored, stopping time.Duration, audience Audience) (unwritten error) {
	left := 0
	for range config.Schedule(cases, stored) {
		left++
	}
	for c, repeat := range config.Schedule(cases, stored) {
		var record *report.Record
		if p, err := s.plan(c); err != nil {
			record = s.latest.unplanned(c, err)
		} else {
			record = p.measure(audience)
		}
		record.Case, record.Repeat, record.Missed = c.Name(), repeat, missedLimits(c, record)
		if record.Status != report.StatusOK || record.Missed != nil {
			record.Rerun = s.latest.rerunCommand(c)
		}
		if left--; s.task.Broken() && left > 0 {
			record.Error += fmt.Sprintf("; the job cannot go on, so %d more measurements were not taken", left)
		}
		if s.task.Reports() {
			if s.task.Broken() || strings.Contains(record.Error, "SIGTERM") {
				time.Sleep(stopping)
			}
			if err := audience.Record(record); err != nil {
				unwritten = fmt.Errorf("write the result: %w", err)
			}
		}
		if s.task.Broken() {
			break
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
	p.cluster.files.release()
	record := p.newRecord()
	job.TakeTails() // what trials said is not this case's
	results, err := p.launch(watch)
	if err != nil {
		record.Stderr = p.cluster.lastWords(err)
	} else if p.keepsOutput {
		record.Stderr = linesOf(p.cluster.gatherTails(), len(p.seats))
	}
	if results.Summaries != nil { // on task 0; an elastic run has some even if it failed
		err = cmp.Or(err, p.fill(record, results))
	}
	if err != nil {
		record.Status, record.Error = report.StatusFailed, err.Error()
	}
	// Only task 0 knows of wrong data, so it has only its own ranks' output for that.
	if tails := job.TakeTails(); record.Status != report.StatusOK && record.Stderr == nil {
		record.Stderr = linesOf(tails, mostNotes)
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
	if p.Mode == config.ModeElastic {
		return p.launchPhases(run)
	}
	return task.Run(run)
}
