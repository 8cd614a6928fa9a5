// Package selftest qualifies a cluster with named checks. A check is one or more
// cases for the same code that measures, and a judgement of their records.
package selftest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/report"
)

// A Memory is where a check's buffers live.
type Memory string

// A check with no Memory runs on the device that the flags choose.
const (
	Host   Memory = "host"
	Device Memory = "device"
)

// A Check is named GROUP/NAME, or GROUP/NAME/MEMORY.
type Check struct {
	Name   string `json:"name"`
	Group  string `json:"group"`
	Memory Memory `json:"memory,omitempty"`
	About  string `json:"about"`

	runs []run
}

// A run is one set of fresh ranks.
type run struct {
	// shape adapts the small starting case to this run, given the job's number of ranks.
	shape func(c *config.Case, ranks int)
	// whySkip, if set, says why the run would prove nothing with these settings, or returns "".
	whySkip func(*report.Record) string
	// literal says that the protocol or the hidden size is what the run is about, so
	// that it is skipped on an engine which does not take them. Other runs are fitted.
	literal bool
	// judge checks the run's record. The default is succeeded.
	judge func(config.Case, *report.Record) error
}

// A group is a list of checks. Select fills in their full names, groups and memories.
type group struct {
	name         string
	bothMemories bool
	checks       []Check
}

func check(name, about string, runs ...run) Check { return Check{Name: name, About: about, runs: runs} }

// Select lists the checks whose names match, in the order of their running.
func Select(pattern *regexp.Regexp) (checks []Check) {
	for _, g := range []group{connection, dispatch, combine, masking, endToEnd, regressions} {
		memories := []Memory{""}
		if g.bothMemories {
			memories = []Memory{Host, Device}
		}
		for _, memory := range memories {
			for _, c := range g.checks {
				c.Name, c.Group, c.Memory = g.name+"/"+c.Name, g.name, memory
				if memory != "" {
					c.Name += "/" + string(memory)
				}
				checks = append(checks, c)
			}
		}
	}
	return slices.DeleteFunc(checks, func(c Check) bool { return !pattern.MatchString(c.Name) })
}

// small returns the case that every run starts from, whatever the defaults for measuring.
func small(c config.Case) config.Case {
	c.Mode, c.Verify, c.Warmup, c.Iters, c.Rounds = config.ModeE2E, config.VerifyEnds, 1, 4, 3
	c.Tokens, c.Hidden, c.TopK, c.ExpertsPerRank = 16, 512, 4, 4
	c.Defaulted = config.Defaulted{}
	return c
}

// with returns a run that makes one more change to the case.
func (r run) with(change func(c *config.Case, ranks int)) run {
	first := r.shape
	r.shape = func(c *config.Case, ranks int) {
		first(c, ranks)
		change(c, ranks)
	}
	return r
}

func (r run) unless(whySkip func(*report.Record) string) run {
	r.whySkip = whySkip
	return r
}

func (r run) literally() run {
	r.literal = true
	return r
}

// fitted gives a case a protocol and a hidden size that its engine takes.
func fitted(c config.Case) config.Case {
	// An engine that cannot be found is refused when the case is placed.
	if entry, err := backends.EngineOf(c); err == nil && entry.Python != nil {
		return entry.Python.Fit(c)
	}
	return c
}

func (r run) judged(judge func(config.Case, *report.Record) error) run {
	r.judge = judge
	return r
}

func (r run) verdict(c config.Case, record *report.Record) error {
	if r.judge == nil {
		return succeeded(c, record)
	}
	return r.judge(c, record)
}

func inMode(mode string) run { return run{shape: func(c *config.Case, _ int) { c.Mode = mode }} }

func control(test string, rounds int) run {
	return inMode(config.ModeControl).with(func(c *config.Case, _ int) {
		c.Test, c.Warmup, c.Rounds, c.Verify = test, 0, rounds, config.VerifyEach
	})
}

func drill(name string) run {
	return inMode(config.ModeDrill).with(func(c *config.Case, _ int) { c.Test = name })
}

// needsPeer skips a run that has only one rank.
func needsPeer(r *report.Record) string {
	if r.World.Ranks < 2 {
		return "needs 2 ranks or more"
	}
	return ""
}

// succeeded requires a record with the status ok, and verified data with no errors.
func succeeded(_ config.Case, r *report.Record) error {
	if r.Status != report.StatusOK {
		return errors.New(r.Error)
	}
	return allCorrect(r.Verified)
}

func allCorrect(v report.Verified) error {
	switch {
	case v.Wrong > 0:
		return fmt.Errorf("%d of %d elements are wrong", v.Wrong, v.Checked)
	case v.Checked == 0:
		return errors.New("no data was checked")
	}
	return nil
}
