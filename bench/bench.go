// Package bench measures cases. On a task it places the ranks, starts them and builds a record from their reports. On a
// rank it runs the case's mode on an engine.
//
// It serves the epbench command, and cannot be driven from outside it.
package bench

import (
	"time"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/report"
)

// An Audience receives a run's progress and records, on the task that reports for the job.
type Audience interface {
	// Progress returns update, which is called now and then with the number of steps taken and may be nil, and done,
	// which is called at the end.
	Progress(title string, steps int) (update func(taken uint64), done func())
	Record(*report.Record) error
}

// ErrRefused marks an error that was found before anything was measured.
var ErrRefused = placement.ErrRefused

// Run measures the cases as Sweep does, after checking that all of them can run.
func Run(task *job.Task, cases []config.Case, sysfs string, audience Audience) error {
	r := newRunner(task, sysfs)
	for _, c := range cases {
		_, restore, err := r.enter(c)
		restore()
		if err != nil {
			return err
		}
	}
	return r.measureAll(cases, nil, 0, audience)
}

// Sweep takes the measurements that are not stored yet, each in fresh ranks. Sysfs is the root of this task's sysfs
// tree. Every task calls it with the same cases. A case that cannot run, fails or has wrong data gives a record that
// says so, and the remaining cases still run if they can.
func Sweep(task *job.Task, cases []config.Case, stored config.Stored, sysfs string, audience Audience) error {
	r := newRunner(task, sysfs)
	// A survey for the CPU needs the least from the nodes. If it fails, every case would.
	if _, err := r.surveys.Cluster(config.Case{Device: config.DeviceCPU}); err != nil {
		return err
	}
	return r.measureAll(cases, stored, stopAllowance, audience)
}

// Preview returns each case's record without any figures, keyed by the case's name. It measures nothing, and leaves out
// the cases that cannot run. Every task calls it with the same cases.
func Preview(task *job.Task, cases []config.Case, sysfs string) map[string]*report.Record {
	r := newRunner(task, sysfs)
	records := map[string]*report.Record{}
	for _, c := range cases {
		if task.Broken() {
			break
		}
		m, restore, err := r.enter(c)
		if err == nil {
			records[c.Name()] = m.newRecord()
		}
		restore()
	}
	return records
}

// stopAllowance is how much later than a rank, or another node, the reporting
// task may get the signal that stops a job. A case which that cuts short has
// not failed, and must stay unrecorded for --resume to measure it.
const stopAllowance = time.Second

// An Announcer is an Audience that is told of each measurement before its ranks start.
type Announcer interface {
	Announce(Start)
}

// A Start describes a measurement whose ranks are about to start.
type Start struct {
	// Planned is its record, with no figures yet.
	Planned *report.Record
	// Urgent is a warning that should not wait, since its cause may make the measurement very slow.
	Urgent string
	// InTask says that this process will take the timed steps itself, so any work that it does meanwhile disturbs them.
	InTask bool
}
