package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"epbench/internal/job"
	"epbench/report"
)

// refusedRecord is the record of a case that cannot run here. Its configuration is
// resolved as far as it could be, and is otherwise as asked.
func (m *measurement) refusedRecord(cause error) *report.Record {
	p := m.placement
	record := m.newRecord()
	record.Config.UseEtcd = p.Asked.UseEtcd
	record.Warnings = append([]string{}, p.Warnings...)
	if c := &record.Config; len(p.Resolved.Work.Tokens) == 0 {
		c.Tokens = p.Asked.Tokens
		c.Hidden = p.Shaped.Hidden
		c.TopK = p.Shaped.TopK
		c.Drop = p.Shaped.Drop
		c.Experts = cmp.Or(p.Shaped.Experts, p.Asked.ExpertsPerRank*len(p.Ranks))
	}
	markFailed(record, cause)
	record.Stderr = failureOutput(p.Cluster.Task, cause)
	return record
}

func markFailed(r *report.Record, cause error) {
	r.Status = report.StatusFailed
	r.Error = cause.Error()
	r.Signal = unix.SignalName(job.DetailOf(cause).Signal)
}

// mostTails is how many ranks' output a failed record keeps.
const mostTails = 8

// gatherTails collects the end of every rank's output. All tasks call it together.
func gatherTails(task *job.Task) []job.Tail {
	tails := job.TakeTails()
	if !task.Broken() {
		if all, err := job.Allgather(task, tails); err == nil {
			return slices.Concat(all...)
		}
	}
	return tails
}

// failureOutput returns the last lines that a few ranks printed, starting with the rank that is blamed.
func failureOutput(task *job.Task, cause error) []string {
	tails := gatherTails(task)
	if failure, ok := errors.AsType[*job.Error](cause); ok {
		if i := slices.IndexFunc(tails, func(t job.Tail) bool { return t.Rank == failure.Rank }); i > 0 {
			tails[0], tails[i] = tails[i], tails[0]
		}
	}
	return linesOf(tails, mostTails)
}

func linesOf(tails []job.Tail, most int) (lines []string) {
	for _, tail := range tails[:min(len(tails), most)] {
		for _, line := range tail.Lines {
			lines = append(lines, tail.Prefix+line)
		}
	}
	if more := len(tails) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("the job's log has the output of %d more", more))
	}
	return lines
}
