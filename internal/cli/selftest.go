package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/internal/selftest"
)

// appliesToSelftest says whether a flag is about the cluster. Checks choose their own shapes.
func appliesToSelftest(name string) bool {
	return slices.Contains([]string{"engine", "transport", "device", "num-processes", "timeout", "seed", "inject"}, name) ||
		slices.ContainsFunc(slices.Concat(engineFlags, networkFlags), func(f flag) bool { return f.name == name })
}

func (p *program) selftestCommand() *cli.Command {
	flags := slices.DeleteFunc(measuringFlags(), func(f cli.Flag) bool { return !appliesToSelftest(f.Names()[0]) })
	for _, f := range flags {
		if f, isString := f.(*cli.StringFlag); isString && f.Usage[0] == '*' {
			f.Usage = f.Usage[len("* "):] // here it takes one value
		}
	}
	return &cli.Command{
		Name: "selftest", Usage: "check connection, dispatch, combine and masking on this cluster", Action: p.selftest,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "run", Usage: "only the checks whose names match this regular expression, such as 'masking|connection'"},
			&cli.BoolFlag{Name: "list", Usage: "list the checks, and run none", DisableDefaultText: true},
			formatFlag(),
			&cli.StringSliceFlag{Name: "output", Usage: "also write this file, as .xml (JUnit) or .json; may repeat", KeepSpace: true},
		}, flags, joiningFlags()),
	}
}

// A selftestRequest is a request to run checks.
type selftestRequest struct {
	request
	checks []selftest.Check
	flags  config.Case
	files  []setting
	format string
	stdout io.Writer
}

func (p *program) selftest(c *cli.Context) (err error) {
	s := &selftestRequest{files: outputFiles(c), stdout: p.stdout}
	if s.format, err = readFormat(c); err != nil {
		return err
	}
	if s.checks, err = read(c, "run", "", matchingChecks); err != nil {
		return err
	}
	if s.flags, err = readSelftestFlags(c); err != nil {
		return err
	}
	if list, err := read(c, "list", "false", onOrOff); err != nil || list {
		for _, check := range s.checks {
			if err == nil && p.launch.Task == 0 {
				err = s.print(check, check.Line())
			}
		}
		return err
	}
	if s.request, err = p.readRequest(c); err != nil {
		return err
	}
	s.timeout, s.agreed, s.check = s.flags.Timeout, []any{c.Command.Name, s.flags, lookUp(c, "run", "").value}, s.checkFiles
	p.code = p.inJob(s.run, s.request)
	return nil
}

func matchingChecks(value string) ([]selftest.Check, error) {
	pattern, err := regexp.Compile(value)
	if err != nil {
		return nil, fmt.Errorf("must be a regular expression: %w", err)
	}
	if checks := selftest.Select(pattern); len(checks) > 0 {
		return checks, nil
	}
	return nil, errors.New("matches no check; see epbench selftest --list")
}

// readSelftestFlags passes over the variables that are set for measuring.
func readSelftestFlags(c *cli.Context) (config.Case, error) {
	settings, err := givenSettings(c)
	if err != nil {
		return config.Case{}, err
	}
	maps.DeleteFunc(settings, func(name string, _ setting) bool { return !appliesToSelftest(name) })
	for _, f := range measureFlags {
		if !appliesToSelftest(f.name) && f.fallback != "" {
			settings[f.name] = setting{f.name, f.fallback, fromDefault}
		}
	}
	cases, err := casesOf(settings)
	if err != nil {
		return config.Case{}, err
	}
	if cases[0].NumProcesses != cases[len(cases)-1].NumProcesses {
		return config.Case{}, fmt.Errorf("%v: selftest checks one number of ranks at a time", settings["num-processes"])
	}
	if cases[0].Engine != cases[len(cases)-1].Engine {
		return config.Case{}, fmt.Errorf("%v: selftest checks one engine at a time", settings["engine"])
	}
	if len(cases) > 1 {
		return config.Case{}, fmt.Errorf("%v: selftest checks one transport at a time", settings["transport"])
	}
	return cases[0], nil
}

func (s *selftestRequest) checkFiles(task *job.Task) error {
	for _, file := range s.files {
		err := selftest.CheckName(file.value)
		if err == nil && task.Index == 0 {
			err = cmp.Or(checkAppendable(file.value), checkReplaceable(file.value))
		}
		if err != nil {
			return fmt.Errorf("%v: %w", file, err)
		}
	}
	return nil
}

func (s *selftestRequest) run(task *job.Task) int {
	suite, err := selftest.New(task, s.flags, s.sysfs)
	if errors.Is(err, bench.ErrRefused) {
		return complainOnce(task, exitBadInput, err)
	}
	if err != nil {
		return complainOnce(task, exitFailed, err)
	}
	var results []selftest.Result
	var unwritten error
	say := func(value any, text string) {
		if task.Reports() {
			unwritten = cmp.Or(unwritten, s.print(value, text))
		}
	}
	say(nil, selftest.Heading(suite.Setting))
	for _, check := range s.checks {
		_ = s.save(task, results) // only the last time matters
		result := suite.Run(check)
		results = append(results, result)
		say(result, result.Line(len(results), len(s.checks)))
	}
	if task.Index == 0 { // no other knows how the checks before a loss went
		say(nil, selftest.Summary(results))
	}
	if err := errors.Join(unwritten, s.save(task, results)); err != nil {
		return complainOnce(task, exitFailed, fmt.Errorf("write the result: %w", err))
	}
	if i := slices.IndexFunc(results, func(r selftest.Result) bool { return r.Status == selftest.Failed }); i >= 0 {
		return complainOnce(task, exitFailed, fmt.Errorf("%d of %d checks failed; the first is %s: %s",
			selftest.Count(results, selftest.Failed), len(results), results[i].Name, results[i].Error))
	}
	return exitOK
}

// print writes a value as a line of JSON, or else its text. Nil is for the table only.
func (s *selftestRequest) print(value any, text string) (err error) {
	if s.format != formatJSON {
		_, err = io.WriteString(s.stdout, text)
	} else if value != nil {
		err = json.NewEncoder(s.stdout).Encode(value)
	}
	return err
}

// save keeps files up to date. A pipe is written only once, at the end.
func (s *selftestRequest) save(task *job.Task, results []selftest.Result) error {
	var errs []error
	toCome := s.checks[len(results):]
	for _, file := range s.files {
		if info, err := os.Stat(file.value); task.Index == 0 && (len(toCome) == 0 || err != nil || info.Mode().IsRegular()) {
			errs = append(errs, selftest.Save(file.value, results, toCome))
		}
	}
	return errors.Join(errs...)
}
