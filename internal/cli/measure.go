package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"epbench/bench"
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
	out, err := newOutput(c, p.stdout)
	if err != nil {
		return err
	}
	r, err := p.readRequest(c)
	if err != nil {
		return err
	}
	r.timeout, r.agreed = cases[0].Timeout, cases
	r.check = func(task *job.Task) error {
		if task.Reports() {
			if err := out.checkFiles(); err != nil {
				return err
			}
		}
		return checkDumpFolder(lookUp(c, "dump", ""))
	}
	p.code = p.inJob(func(task *job.Task) int {
		switch err := bench.Run(task, cases, r.sysfs, out); {
		case errors.Is(err, bench.ErrRefused):
			return complainOnce(task, exitBadInput, err)
		case err != nil:
			return complainOnce(task, exitFailed, err)
		case out.sawFailure:
			return exitFailed
		}
		return exitOK
	}, r)
	return nil
}
