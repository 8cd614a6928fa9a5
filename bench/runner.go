package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/suspects"
	"epbench/report"
)

// A runner is one task's part in a series of measurements.
type runner struct {
	task    *job.Task
	surveys *placement.Surveys
}

func newRunner(task *job.Task, sysfs string) *runner {
	return &runner{task: task, surveys: placement.NewSurveys(task, sysfs)}
}

func (r *runner) measureAll(cases []config.Case, stored config.Stored, stopping time.Duration, audience Audience) (unwritten error) {
	left := 0
	for range config.Schedule(cases, stored) {
		left++
	}
	for c, repeat := range config.Schedule(cases, stored) {
		record := r.measure(c, audience)
		record.Repeat = repeat
		left--
		if r.task.Broken() && left > 0 {
			record.Error += fmt.Sprintf("; the job cannot go on, so %d more measurements were not taken", left)
		}
		if r.task.Reports() {
			if r.task.Broken() || record.Signal == "SIGTERM" {
				time.Sleep(stopping)
			}
			if err := audience.Record(record); err != nil {
				unwritten = fmt.Errorf("write the result: %w", err)
			}
		}
		if r.task.Broken() {
			break
		}
	}
	return unwritten
}

// measure takes one measurement. It returns a record even if the case was refused or failed.
func (r *runner) measure(c config.Case, audience Audience) (record *report.Record) {
	m, restore, err := r.enter(c)
	defer restore()
	if err != nil {
		record = m.refusedRecord(err)
	} else {
		record = m.run(audience)
	}
	record.Case = c.Name()
	suspects.Judge(record)
	noteSlurmNames(m.placement, record)
	record.Missed = append(missedLimits(c, record), figures.FailsOn(record, c.FailOn)...)
	if record.Status != report.StatusOK || record.Missed != nil {
		record.Rerun = rerunCommand(m.placement.Cluster, c)
	}
	return record
}

// enter applies the case's environment variables to the task until restore is called, and prepares the case. The task
// therefore chooses transports under the same variables that its ranks inherit.
func (r *runner) enter(c config.Case) (m *measurement, restore func(), err error) {
	changed, undo := c.Env.Apply()
	m, err = r.prepare(c)
	if err == nil && m.placement.Resolved.Paths.InTask() {
		err = startMPI(r.task, c, changed)
	}
	return m, func() { undo.Apply() }, err
}

// prepare places a case. All tasks call it together. With an error it also returns a partial placement, unless no
// survey has ever succeeded.
func (r *runner) prepare(c config.Case) (*measurement, error) {
	r.task.SetTimeout(c.Timeout)
	mode, errMode := modeNamed(c.Mode)
	cluster, errSurvey := r.surveys.Cluster(c)
	if cluster == nil {
		return nil, errSurvey
	}
	m := &measurement{mode: mode}
	if err := cmp.Or(errSurvey, errMode); err != nil {
		m.placement = cluster.Unplaced(mode.request(c))
		return m, err
	}
	place := mode.place
	if place == nil {
		place = (*placement.Cluster).Place
	}
	var err error
	m.placement, err = place(cluster, mode.request(c))
	return m, err
}

// startMPI refuses a case's own variables first, or MPI would keep them for every later case.
func startMPI(task *job.Task, c config.Case, changed []string) error {
	if err := refuseLateEnv(task, c, changed); err != nil {
		return err
	}
	if err := task.StartMPI(); err != nil {
		return fmt.Errorf("the case %w: %w", ErrRefused, err)
	}
	return nil
}

// refuseLateEnv refuses a change to the environment where the tasks are the ranks, because they have already loaded
// their libraries.
func refuseLateEnv(task *job.Task, c config.Case, changed []string) error {
	if len(c.Env) == 0 {
		return nil
	}
	// Tasks may have started with different environments, and must all come to the same answer.
	byTask, err := job.Allgather(task, changed)
	if late := slices.Concat(byTask...); err == nil && len(late) > 0 {
		return fmt.Errorf("the case %w: with the mpi transport the tasks are the ranks, and they started before %s could be changed; "+
			"set it for the whole job, or choose another transport", ErrRefused, late[0])
	}
	return err
}

// noteSlurmNames adds Slurm's name for each suspect's node where that differs from the host name.
func noteSlurmNames(p *placement.Placement, r *report.Record) {
	if r.World.Launcher != "slurm" { // Another launcher may have copied the first node's variables to all.
		return
	}
	for i, suspect := range r.Suspects {
		for _, node := range p.Cluster.Tasks {
			if node.Name == suspect.Host && node.SlurmName != node.Name {
				r.Suspects[i].SlurmNode = node.SlurmName
			}
		}
	}
}
