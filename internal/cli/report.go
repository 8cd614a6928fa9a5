package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/formats"
	"epbench/report"
)

func (p *program) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "turn stored results into a page, or another format", ArgsUsage: "PATH...", Action: p.report,
		Description: "Each PATH is a file or a folder of records. With no --output, they are printed.\n" +
			"With --baseline the report is of the last night's verdicts, and the nights before give the page its trends.",
		Flags: append(judgingFlags("write this file, as "+formats.Extensions()),
			&cli.StringFlag{Name: "baseline", Usage: "judge the last night against this file or folder, as compare does"},
			&cli.StringFlag{Name: "run-id", Usage: "judge this run in place of the last night"}),
	}
}

// report exits 0 whatever the verdict, as its job is the report.
func (p *program) report(c *cli.Context) error {
	if p.launch.Task != 0 {
		return nil
	}
	write, err := p.planReport(c)
	if err != nil {
		return p.refuseAlone(err)
	}
	if err := write(); err != nil {
		p.code = complain(exitFailed, err)
	}
	return nil
}

// planReport reads all the input, and returns what is left to do.
func (p *program) planReport(c *cli.Context) (write func() error, err error) {
	paths, baseline, checkName := c.Args().Slice(), lookUp(c, "baseline", ""), formats.CheckForComparison
	if baseline.source == fromDefault {
		checkName = formats.Check
		for _, name := range []string{"threshold", "metric", "strict", "run-id"} {
			if c.IsSet(name) {
				return nil, fmt.Errorf("--%s needs a --baseline to judge against", name)
			}
		}
	}
	j, err := readJudging(c, checkName, slices.Concat(paths, []string{baseline.value}))
	if err != nil {
		return nil, err
	}
	records, err := readRecords(paths...)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("there are no records in %s", strings.Join(paths, ", "))
	}
	prints := j.files == nil || lookUp(c, "format", "").source != fromDefault
	if baseline.source == fromDefault {
		return func() error { return p.convert(j, paths, records, prints) }, nil
	}
	before, err := readBaseline(baseline.value)
	if err != nil {
		return nil, err
	}
	judged, earlier, err := chooseNight(records, lookUp(c, "run-id", ""))
	if err != nil {
		return nil, err
	}
	result, err := j.judge(before, judged)
	if err != nil {
		return nil, err
	}
	result.Earlier = earlier
	return func() error {
		if prints {
			return errors.Join(j.write(result), verdictPrinters[j.format](p.stdout, result))
		}
		return j.write(result)
	}, nil
}

func (p *program) convert(j judging, paths []string, records []*report.Record, prints bool) (err error) {
	for _, file := range j.files {
		if formats.IsStore(file.value) {
			err = errors.Join(err, merge(file.value, paths, records))
		} else {
			err = errors.Join(err, formats.Write(file.value, records))
		}
	}
	if !prints {
		return err
	}
	printRecord := recordPrinter(j.format, p.stdout)
	for _, r := range records {
		if failure := printRecord(r); failure != nil {
			return errors.Join(err, failure)
		}
	}
	return err
}

// merge appends the records that a store lacks. Twice stored, one would pass for two samples.
func merge(store string, paths []string, records []*report.Record) error {
	if _, err := os.Stat(store); errors.Is(err, fs.ErrNotExist) {
		return formats.Write(store, records)
	}
	held, _, err := report.Read(store)
	if err != nil {
		return err
	}
	all, _, err := report.Read(append([]string{store}, paths...)...)
	if err != nil {
		return err
	}
	for _, r := range all[len(held):] {
		if err := report.Append(store, r); err != nil {
			return err
		}
	}
	return nil
}
