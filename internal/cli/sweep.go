package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/console"
	"epbench/internal/job"
	"epbench/internal/lists"
)

func (p *program) sweepCommand() *cli.Command {
	return &cli.Command{
		Name: "sweep", Usage: "measure every case of a YAML file", ArgsUsage: "FILE", Action: p.sweep,
		Description: "FILE has the keys settings, matrix and exclude, and under them any of the flags below, or env.NAME.\n" +
			"The command line and EPBENCH_* variables override it.",
		Flags: slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "list the cases, and measure nothing", DisableDefaultText: true},
			&cli.BoolFlag{Name: "resume", Usage: "continue this sweep's latest run, or the one that --run-id names; skips the measurements in the .jsonl output", DisableDefaultText: true},
		}, gateFlags(), measuringFlags()),
	}
}

func (p *program) sweep(c *cli.Context) error {
	cases, warnings, err := readSweep(c, c.Args().First())
	if err != nil {
		return err
	}
	m, err := p.newMeasureRequest(c, cases)
	if err != nil {
		return err
	}
	if m.resume, err = read(c, "resume", "false", onOrOff); err != nil {
		return err
	}
	if m.gate, err = readGate(c); err != nil {
		return err
	}
	m.inputs = []string{c.Args().First()}
	dry, err := read(c, "dry-run", "false", onOrOff)
	if err != nil {
		return err
	}
	if p.launch.Task == 0 {
		printWarnings(warnings)
	}
	if dry {
		return p.dryRun(m)
	}
	p.code = m.run(p, func(task *job.Task, past history) error {
		if err := m.checkUnchanged(task, past); err != nil {
			return err
		}
		if m.out.files == nil && m.out.format == formatTable && task.Reports() {
			printWarnings([]string{"no records are kept; add --output=FILE.jsonl to compare or resume this sweep"})
		}
		progress := newSweepProgress(m.out, cases, past.Stored)
		if task.Reports() {
			progress.begin()
		}
		err := m.sweep(task, cases, past.Stored, progress)
		if err == nil && m.gate != nil {
			err = m.settle(task)
		}
		if err == nil && m.out.unwritten != nil {
			err = fmt.Errorf("write the result: %w", m.out.unwritten)
		}
		return err
	})
	return nil
}

// sweep returns only errors that all tasks share. A record that could not be written is task 0's
// alone, and must not take it out of step with the others.
func (m *measureRequest) sweep(task *job.Task, cases []config.Case, stored config.Stored, audience bench.Audience) error {
	err := bench.Sweep(task, cases, stored, m.sysfs, audience)
	if m.out.unwritten != nil && errors.Is(err, m.out.unwritten) {
		return nil
	}
	return err
}

func printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(console.Stderr, "epbench: warning:", warning)
	}
}

// dryRun needs no job, so it runs on a login node too.
func (p *program) dryRun(m *measureRequest) error {
	if p.launch.Task != 0 {
		return nil
	}
	past, err := m.loadHistory()
	if err != nil {
		return err
	}
	left, total := map[string]int{}, 0
	count := func(cases []config.Case, stored config.Stored) {
		for c := range config.Schedule(cases, stored) {
			left[config.ShellLine(c.Flags)]++
			total++
		}
	}
	count(m.cases, past.Stored)
	if total == 0 && m.gate != nil {
		count(extend(m.cases, m.gate.nextRounds(m.cases)))
	}
	out := bufio.NewWriter(p.stdout) // which keeps its first error for Flush
	for _, c := range m.cases {
		switch repeats := left[config.ShellLine(c.Flags)]; {
		case repeats == 0:
		case m.out.format == formatJSON:
			flags := map[string]any{}
			for _, flag := range c.Flags {
				name, value := config.SplitFlag(flag)
				flags[name] = value
				if value == config.Unset {
					flags[name] = nil
				}
			}
			_ = json.NewEncoder(out).Encode(map[string]any{"case": c.Name(), "flags": flags, "repeats": repeats})
		default:
			fmt.Fprintln(out, config.ShellLine(append(c.FlagsWithout("repeat"), fmt.Sprint("--repeat=", repeats))))
		}
	}
	if err := out.Flush(); err != nil {
		p.code = complain(exitFailed, err)
	}
	fmt.Fprintf(console.Stderr, "%s, %s to take\n", lists.Count(len(left), "case"), lists.Count(total, "measurement"))
	return nil
}
