package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/internal/console"
	"epbench/internal/formats"
	"epbench/report"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatCSV   = "csv"
)

func readFormat(c *cli.Context) (string, error) {
	return read(c, "format", formatTable, oneOf(formatTable, formatJSON))
}

// outputFlags are taken by the commands that measure.
func outputFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "format", Usage: "table, json or csv", DefaultText: formatTable},
		&cli.StringSliceFlag{Name: "output", KeepSpace: true,
			Usage: "also write this file, as " + formats.Extensions() + "; .jsonl is appended to, the rest replaced; may repeat"},
		&cli.StringFlag{Name: "run-id", Usage: "the name of this run in its records", DefaultText: "the time and a random suffix"},
		&cli.StringSliceFlag{Name: "label", Usage: "KEY=VALUE to store in every record; ignored when cases are matched; may repeat", KeepSpace: true},
		timelineFlag(),
		verboseFlag(),
		&cli.StringFlag{Name: "progress", DefaultText: defaultProgress,
			Usage: "report progress on standard error once a case has run this long: seconds, a duration such as 500ms, or 0 for never"},
	}
}

func verboseFlag() cli.Flag {
	return &cli.BoolFlag{Name: "verbose", Usage: "list every rank in the table, instead of one line for ranks that are alike", DisableDefaultText: true}
}

// newTable leaves it to the caller to say which settings vary.
func newTable(c *cli.Context, w io.Writer) (table *report.Table, err error) {
	table = report.NewTable(w)
	table.Verbose, err = read(c, "verbose", "false", onOrOff)
	return table, err
}

// An output is where records go. It is the audience of a run.
type output struct {
	format, run string
	print       func(*report.Record) error
	table       *report.Table
	progress    progress
	files       []setting
	whole       wholeFiles
	timeline    timelineFile
	labels      map[string]string
	// gridTo, if set, gets the engines side by side after the last row. kept are the records for that.
	gridTo io.Writer
	kept   []*report.Record
	// stored, if set, is told of each record.
	stored func(*report.Record)
	// unwritten is the last failure to store or print a record.
	unwritten error

	sawFailure, sawMiss bool
}

func newOutput(c *cli.Context, stdout io.Writer) (o *output, err error) {
	o = &output{files: outputFiles(c)}
	if o.format, err = read(c, "format", formatTable, oneOf(formatTable, formatJSON, formatCSV)); err != nil {
		return nil, err
	}
	if o.table, err = newTable(c, stdout); err != nil {
		return nil, err
	}
	o.print = recordPrinter(o.format, stdout, o.table)
	if o.progress.delay, err = read(c, "progress", defaultProgress, duration(0)); err != nil {
		return nil, err
	}
	if o.labels, err = readLabels(c); err != nil {
		return nil, err
	}
	o.run, err = read(c, "run-id", "", runID)
	return o, err
}

// outputFiles gives each file once, or one measurement would pass for two samples.
func outputFiles(c *cli.Context) (files []setting) {
	seen := map[string]bool{}
	for _, s := range lookUpEach(c, "output") {
		if file := destinationOf(s.value); !seen[file] {
			seen[file] = true
			files = append(files, s)
		}
	}
	return files
}

// begin takes the records that a resumed run has already, which count as this launch's own do.
func (o *output) begin(task int, run string, stored []*report.Record) {
	o.run, o.whole = run, newWholeFiles(o.files, task)
	for _, r := range stored {
		o.note(r)
	}
	if o.sawFailure || o.sawMiss {
		printWarnings([]string{fmt.Sprintf("run %s has stored cases that failed or missed a limit; they are not measured again, and still count", run)})
	}
}

func (o *output) note(r *report.Record) {
	o.sawFailure, o.sawMiss = o.sawFailure || r.Status != report.StatusOK, o.sawMiss || len(r.Missed) > 0
	o.whole.add(r)
	if o.gridTo != nil {
		o.kept = append(o.kept, r)
	}
}

// Record tries every destination, so that one that fails loses nothing.
func (o *output) Record(r *report.Record) error {
	r.Run, r.Labels = o.run, o.labels
	var errs []error
	for _, file := range o.files {
		if formats.IsStore(file.value) {
			errs = append(errs, report.Append(file.value, r))
		}
	}
	unprinted := o.print(r)
	if len(errs) > 0 && !slices.Contains(errs, nil) && (o.format != formatJSON || unprinted != nil) {
		printWarnings([]string{fmt.Sprintf("the record follows here, since it could not be stored: %v", errs[0])})
		_ = report.WriteJSON(console.Stderr, r) // the last resort
	}
	if r.Status != report.StatusOK {
		complain(exitFailed, errors.New(r.Error))
	}
	for _, miss := range r.Missed {
		complain(exitRegressed, errors.New(miss))
	}
	o.note(r)
	if o.stored != nil {
		o.stored(r)
	}
	o.whole.writeIfDue()
	err := errors.Join(append(errs, unprinted)...)
	o.unwritten = cmp.Or(err, o.unwritten)
	return err
}

func (o *output) finish() error {
	return errors.Join(o.whole.write(), o.timeline.write(), formats.WriteEnginesAsTable(o.gridTo, o.kept))
}

func (o *output) exitCode() int {
	switch {
	case o.sawFailure:
		return exitFailed
	case o.sawMiss:
		return exitRegressed
	}
	return exitOK
}
