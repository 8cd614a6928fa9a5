package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/job"
)

// measure is epbench with no command.
func (p *program) measure(c *cli.Context) error {
	if err := noArguments(c); err != nil {
		return err
	}
	cases, err := readCases(c)
	if err != nil {
		return err
	}
	m, err := p.newMeasuring(c, cases)
	if err != nil {
		return err
	}
	p.code = m.carryOut(p, func(task *job.Task, _ config.Stored) error { return bench.Run(task, cases, m.sysfs, m.out) })
	return nil
}

// A measuring is a request to measure cases, from flags or from a sweep file.
type measuring struct {
	request
	cases  []config.Case
	out    *output
	resume bool
	dump   setting
}

func (p *program) newMeasuring(c *cli.Context, cases []config.Case) (m *measuring, err error) {
	m = &measuring{cases: cases, dump: lookUp(c, "dump", "")}
	if m.out, err = newOutput(c, p.stdout); err != nil {
		return nil, err
	}
	if m.request, err = p.readRequest(c); err != nil {
		return nil, err
	}
	for _, c := range cases {
		m.timeout = max(m.timeout, c.Timeout)
		if (c.Mode == config.ModeControl || c.Mode == config.ModeElastic) && c.MinBandwidth.GBPerSecond > 0 {
			return nil, fmt.Errorf("--min-bandwidth has nothing to judge in --mode=%s", c.Mode)
		}
	}
	return m, nil
}

// carryOut joins the job, has it measure, and returns the exit code.
func (m *measuring) carryOut(p *program, measure func(*job.Task, config.Stored) error) int {
	var past history
	m.agreed = m.cases
	m.check = func(task *job.Task) (err error) {
		if task.Reports() {
			if err = m.out.checkFiles(); err == nil {
				past, err = m.lookBack()
			}
		}
		return errors.Join(err, past.fitsJob(task.Count), m.checkDumps())
	}
	return p.inJob(func(task *job.Task) int {
		told, err := job.Allgather(task, past)
		if err == nil {
			m.out.begin(task.Index, told[0].Run, past.records)
			err = measure(task, told[0].Stored)
		}
		switch {
		case errors.Is(err, bench.ErrRefused):
			return complainOnce(task, exitBadInput, err)
		case task.Reports():
			if unwritten := m.out.finish(); unwritten != nil {
				err = errors.Join(err, fmt.Errorf("write the result: %w", unwritten))
			}
		}
		if err != nil {
			return complainOnce(task, exitFailed, err)
		}
		return m.out.exitCode()
	}, m.request)
}

func (m *measuring) checkDumps() error {
	checked := map[string]bool{}
	for _, c := range m.cases {
		if dump := m.dump; !checked[c.Dump] {
			checked[c.Dump], dump.value = true, c.Dump
			if err := checkDumpFolder(dump); err != nil {
				return err
			}
		}
	}
	return nil
}
