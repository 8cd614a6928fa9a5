package selftest

import (
	"errors"
	"fmt"
	"time"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/report"
)

// The values of Result.Status.
const (
	Passed  = "ok"
	Failed  = "failed"
	Skipped = "skipped"
)

// A Result is how a check went.
type Result struct {
	Check
	Status string `json:"status"`
	// Error is set if it failed, and Reason if it was skipped.
	Error   string  `json:"error,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds"`

	// These say what it ran on, if it did.
	Ranks     int    `json:"ranks,omitempty"`
	Device    string `json:"device,omitempty"`
	Transport string `json:"transport,omitempty"`
	Emulated  bool   `json:"emulated,omitempty"`

	Verified report.Verified `json:"verified"`
	// Stderr is the end of what the ranks of a failed check printed.
	Stderr []string `json:"stderr,omitempty"`

	detour string // says so if the transport is not the heading's
}

// A Suite runs checks on a job. All tasks make the same calls, and task 0's
// results are the ones that count.
type Suite struct {
	// Setting is a record with no figures, of a case as the flags ask for it.
	Setting *report.Record

	task   *job.Task
	tester bench.Tester
	flags  config.Case
}

// New fails with bench.ErrRefused if nothing can run as the flags ask.
func New(task *job.Task, flags config.Case, sysfs string) (s *Suite, err error) {
	s = &Suite{task: task, tester: bench.NewTester(task, sysfs), flags: fitted(small(flags))}
	preview := s.flags
	preview.Iters = 1000 // or it would warn of percentiles, which no check gives
	s.Setting, err = s.tester.Preview(preview)
	return s, err
}

// mostLines keeps a report short, where a run has the output of all its ranks.
const mostLines = 200

// A skip is why a check cannot run here.
type skip struct{ error }

// Run takes a check through all of its runs, even after one has failed, since
// the other tasks may not know that it did.
func (s *Suite) Run(c Check) Result {
	start := time.Now()
	result := Result{Check: c, Status: Passed}
	for _, r := range c.runs {
		err := s.run(r, &result)
		if reason, skipped := errors.AsType[skip](err); skipped {
			if result.Status == Passed {
				result.Status, result.Reason = Skipped, reason.Error()
			}
			break
		}
		if err != nil && result.Status == Passed {
			result.Status, result.Error = Failed, err.Error()
		}
	}
	result.Seconds = time.Since(start).Round(time.Millisecond).Seconds()
	return result
}

func (s *Suite) run(r run, result *Result) error {
	if s.task.Broken() {
		return skip{errors.New("the job cannot go on after the failure above")}
	}
	c, setting, err := s.caseIn(result.Memory)
	if err != nil {
		return skipIfRefused(err)
	}
	if r.whySkip != nil && r.whySkip(setting) != "" {
		return skip{errors.New(r.whySkip(setting))}
	}
	r.shape(&c, setting.World.Ranks)
	if !r.literal {
		protocol := c.Protocol
		c = fitted(c)
		// The check has already run under the one protocol that the engine has.
		if c.Protocol != protocol && result.Ranks > 0 {
			return nil
		}
	}
	record, err := s.tester.Run(c)
	if err != nil {
		return skipIfRefused(err)
	}
	result.Ranks, result.Device, result.Transport, result.Emulated = record.World.Ranks, record.Config.Device, record.Config.Transport, record.System.Emulated
	result.Verified.Checked += record.Verified.Checked
	result.Verified.Wrong += record.Verified.Wrong
	if result.Transport != s.Setting.Config.Transport {
		result.detour = "over " + result.Transport
	}
	if s.task.Index != 0 && !s.task.Broken() {
		return nil
	}
	if err = r.verdict(c, record); err != nil && result.Stderr == nil {
		result.Stderr = record.Stderr[:min(len(record.Stderr), mostLines)]
	}
	return err
}

// caseIn moves the case to a kind of memory, and previews it there.
func (s *Suite) caseIn(memory Memory) (c config.Case, setting *report.Record, err error) {
	c, world, onGPU := s.flags, s.Setting.World, s.Setting.Config.Device == config.DeviceCUDA
	switch {
	case memory == Device && !onGPU && c.Device == config.DeviceCPU:
		err = skip{fmt.Errorf("needs a GPU, and --device=%s leaves them out", c.Device)}
	case memory == Device && !onGPU:
		err = skip{errors.New("needs a GPU, and none is visible")}
	case memory == Host && onGPU:
		c.Device, c.NumProcesses = config.DeviceCPU, (world.Ranks+world.Tasks-1)/world.Tasks
		setting, err = s.tester.Preview(c)
		return c, setting, err
	}
	return c, s.Setting, err
}

func skipIfRefused(err error) error {
	if errors.Is(err, bench.ErrRefused) {
		return skip{err}
	}
	return err
}
