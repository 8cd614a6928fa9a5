package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/bench"
	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/formats"
	"epbench/internal/job"
	"epbench/internal/workload"
	"epbench/report"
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
	m, err := p.newMeasureRequest(c, cases)
	if err != nil {
		return err
	}
	p.code = m.run(p, func(task *job.Task, _ history) error { return bench.Run(task, cases, m.sysfs, m.out) })
	return nil
}

// A measureRequest is a request to measure cases, from flags or from a sweep file.
type measureRequest struct {
	request
	cases  []config.Case
	out    *output
	resume bool
	dump   setting
	// inputs are the paths that the command reads, besides those that its cases name.
	inputs []string
	gate   *gate
}

func (p *program) newMeasureRequest(c *cli.Context, cases []config.Case) (m *measureRequest, err error) {
	m = &measureRequest{cases: cases, dump: lookUp(c, "dump", "")}
	if m.out, err = newOutput(c, p.stdout); err != nil {
		return nil, err
	}
	if m.out.timeline, err = readTimeline(c, cases); err != nil {
		return nil, err
	}
	if m.request, err = p.readRequest(c); err != nil {
		return nil, err
	}
	for _, c := range cases {
		m.timeout = max(m.timeout, c.Timeout)
		m.joining.NeedsMPI = m.joining.NeedsMPI || c.Transport == backends.MPI
		if c.Engine != cases[0].Engine && m.out.format == formatTable {
			m.out.gridTo = p.stdout
		}
		if (c.Mode == config.ModeControl || c.Mode == config.ModeElastic) && c.MinBandwidth.GBPerSecond > 0 {
			return nil, fmt.Errorf("--min-bandwidth does not apply to --mode=%s", c.Mode)
		}
	}
	return m, nil
}

// run joins the job, has it measure, and returns the exit code.
func (m *measureRequest) run(p *program, measure func(*job.Task, history) error) int {
	var past history
	m.agreed = []any{m.cases, m.gate != nil}
	setEnvForMPI(m.cases)
	m.out.table.Varying = m.columns()
	m.check = func(task *job.Task) (err error) {
		if task.Reports() {
			past, err = m.prepare()
		}
		return errors.Join(err, past.fitsJob(task.Count), m.checkDumps())
	}
	return p.inJob(func(task *job.Task) int {
		told, err := job.Allgather(task, past)
		if err == nil {
			m.out.begin(task.Index, told[0].Run, past.records)
			past.Stored = told[0].Stored
			err = measure(task, past)
		}
		var regressed bool
		switch {
		case errors.Is(err, bench.ErrRefused) || errors.Is(err, errCannotResume):
			return complainOnce(task, exitBadInput, err)
		case task.Reports():
			unwritten := m.out.finish()
			if m.gate != nil && task.Index == 0 {
				var unjudged error
				regressed, unjudged = m.gate.conclude(m.out, p.stdout)
				unwritten = errors.Join(unwritten, unjudged)
			}
			if unwritten != nil {
				err = errors.Join(err, fmt.Errorf("write the result: %w", unwritten))
			}
		}
		if err != nil {
			return complainOnce(task, exitFailed, err)
		}
		m.out.sawMiss = m.out.sawMiss || regressed
		return m.out.exitCode()
	}, m.request)
}

// columns are the settings that vary between the rows of the table.
func (m *measureRequest) columns() []report.Column {
	cases := slices.Clone(m.cases)
	if m.gate != nil { // It may repeat any case.
		for i := range cases {
			cases[i].Repeat = max(cases[i].Repeat, m.gate.maxRepeat)
		}
	}
	return figures.ColumnsOfCases(cases)
}

// prepare checks the outputs, and reads the run's earlier records and the baseline.
func (m *measureRequest) prepare() (past history, err error) {
	inputs := m.inputs
	for _, c := range m.cases {
		for _, path := range filesNamedBy(c) {
			if c.Dump != "" && isDumped(path, c.Dump) {
				return past, fmt.Errorf("--dump=%s: it would replace %s, which is an input", c.Dump, path)
			}
			if !slices.Contains(inputs, path) {
				inputs = append(inputs, path)
			}
		}
	}
	for _, file := range m.out.files {
		if formats.IsStore(file.value) && slices.ContainsFunc(inputs, func(input string) bool { return sameFile(input, file.value) }) {
			return past, fmt.Errorf("%v: it would append to an input", file)
		}
	}
	if m.gate != nil {
		inputs = append(inputs, m.gate.baseline.value)
	}
	if err := checkDestinations(m.out.files, formats.Check, inputs); err != nil {
		return past, err
	}
	if err := m.out.timeline.check(m.out.files, inputs); err != nil {
		return past, err
	}
	return m.loadHistory()
}

// filesNamedBy goes by the flags' values, so that it knows of any flag that takes a file. It adds
// the paths that can differ from what was typed, such as that of the config in a model's folder.
func filesNamedBy(c config.Case) []string {
	modelConfig, _ := workload.FindConfig(c.Model) // A model that cannot be found is refused later.
	paths := []string{modelConfig, c.Routing.File, c.ExpertMap}
	for _, word := range c.FlagsWithout("dump") {
		_, value := config.SplitFlag(word)
		_, afterKind, _ := strings.Cut(value, ":") // as in trace:FILE
		paths = append(paths, value, afterKind)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular()
	})
}

func (m *measureRequest) checkDumps() error {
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
