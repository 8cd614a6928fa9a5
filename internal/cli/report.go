package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/formats"
	"epbench/report"
)

func (p *program) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "convert stored results to an HTML page or another format", ArgsUsage: "PATH...", Action: p.report,
		Description: "Each PATH is a file or a folder of records. With no --output, they are printed.\n" +
			"With --baseline the report has the verdicts of the latest night, and the page plots earlier nights as trends.",
		Flags: append(comparisonFlags("write this file, as "+formats.Extensions()),
			&cli.StringFlag{Name: "baseline", Usage: "compare the latest night with this file or folder, as compare does"},
			&cli.StringFlag{Name: "run-id", Usage: "report on this run alone; earlier runs appear only in the trends"},
			&cli.StringSliceFlag{Name: "fail-on", Usage: failOnUsage},
			verboseFlag()),
	}
}

// report exits 0 whatever the verdict, unless --fail-on says otherwise.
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
		if err := needBaseline(c); err != nil {
			return nil, err
		}
	}
	j, err := readComparisonOptions(c, checkName, slices.Concat(paths, []string{baseline.value}))
	if err != nil {
		return nil, err
	}
	table, err := newTable(c, p.stdout)
	if err != nil {
		return nil, err
	}
	failOn, err := readFailOn(c)
	if err != nil {
		return nil, err
	}
	records, err := readSomeRecords(paths)
	if err != nil {
		return nil, err
	}
	prints := j.files == nil || lookUp(c, "format", "").source != fromDefault
	run := lookUp(c, "run-id", "")
	var earlier []*report.Record
	if baseline.source != fromDefault || run.value != "" {
		if records, earlier, err = chooseNight(records, run); err != nil {
			return nil, err
		}
	}
	stored := records
	records, failures := judgeStored(stored, failOn)
	for _, failure := range failures {
		p.code = complain(exitRegressed, errors.New(failure))
	}
	if baseline.source == fromDefault {
		printWarnings(figures.MixedCases(figures.Present(records)))
		return func() error {
			err := convert(j, selection{paths, run.value, stored, records, earlier})
			if j.format == formatJSON {
				records = stored
			}
			if prints {
				err = errors.Join(err, p.printRecords(j.format, table, records))
			}
			return err
		}, nil
	}
	before, err := readBaseline(baseline.value)
	if err != nil {
		return nil, err
	}
	before, _ = judgeStored(before, failOn) // so that a record on both sides is still seen to be the same
	result, err := j.judge(before, records)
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

// A selection is the records of some paths, or of one run in them and what came before it.
type selection struct {
	paths []string
	run   string
	// stored are the records as they were read. JSON gets those, so that a copy is still known for one.
	stored, records, earlier []*report.Record
}

func convert(j comparisonOptions, s selection) (err error) {
	for _, file := range j.files {
		switch {
		case formats.IsStore(file.value):
			err = errors.Join(err, s.mergeInto(file.value))
		case strings.EqualFold(filepath.Ext(file.value), ".json"):
			err = errors.Join(err, formats.Write(file.value, s.stored))
		case s.earlier != nil && strings.EqualFold(filepath.Ext(file.value), ".html"):
			unjudged := compare.Judge(nil, s.records, j.Options)
			unjudged.Earlier = s.earlier
			err = errors.Join(err, formats.WriteComparison(file.value, unjudged))
		default:
			err = errors.Join(err, formats.Write(file.value, s.records))
		}
	}
	return err
}

func (p *program) printRecords(format string, table *report.Table, records []*report.Record) error {
	if format == formatTable {
		table.Varying = figures.ColumnsOfRecords(records)
	}
	printRecord := recordPrinter(format, p.stdout, table)
	for _, r := range records {
		if err := printRecord(r); err != nil {
			return err
		}
	}
	if format == formatTable {
		return formats.WriteEnginesAsTable(p.stdout, records)
	}
	return nil
}

// mergeInto appends the records that a store lacks. Twice stored, one would pass for two samples.
func (s selection) mergeInto(store string) error {
	if _, err := os.Stat(store); errors.Is(err, fs.ErrNotExist) {
		return formats.Write(store, s.stored)
	}
	held, _, err := report.Read(store)
	if err != nil {
		return err
	}
	all, _, err := report.Read(append([]string{store}, s.paths...)...)
	if err != nil {
		return err
	}
	for _, r := range all[len(held):] {
		if s.run != "" && r.Run != s.run {
			continue
		}
		if err := report.Append(store, r); err != nil {
			return err
		}
	}
	return nil
}
