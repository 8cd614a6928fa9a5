package bench

import (
	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/report"
)

// A Tester runs cases one at a time, for a caller that judges them itself. All
// tasks make the same calls. An error is ErrRefused if the case cannot run here.
type Tester struct{ runner *runner }

// NewTester returns a Tester. Sysfs is the root of this task's sysfs tree.
func NewTester(task *job.Task, sysfs string) Tester { return Tester{newRunner(task, sysfs)} }

// Preview returns what a record of the case would say before its ranks start.
func (t Tester) Preview(c config.Case) (*report.Record, error) {
	m, restore, err := t.runner.enter(c)
	defer restore()
	if err != nil {
		return nil, err
	}
	return m.newRecord(), nil
}

// Run takes a case with no extra steps, and keeps what its ranks printed even if it went well.
// Only task 0's record has the figures, and knows of wrong data.
func (t Tester) Run(c config.Case) (*report.Record, error) {
	m, restore, err := t.runner.enter(c)
	defer restore()
	if err != nil {
		return nil, err
	}
	m.forSelftest = true
	return m.run(silentAudience{}), nil
}

type silentAudience struct{ Audience }

func (silentAudience) Progress(string, int) (func(uint64), func()) { return nil, func() {} }
