package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"epbench/report"
)

const (
	formatTable = "table"
	formatJSON  = "json"
)

func readFormat(c *cli.Context) (string, error) {
	return read(c, "format", formatTable, oneOf(formatTable, formatJSON))
}

// An output is where records go. It is the audience of a run.
type output struct {
	print      func(*report.Record) error
	files      []setting
	sawFailure bool
}

func newOutput(c *cli.Context, stdout io.Writer) (*output, error) {
	format, err := readFormat(c)
	if err != nil {
		return nil, err
	}
	o := &output{print: report.NewTable(stdout).Write, files: outputFiles(c)}
	if format == formatJSON {
		o.print = func(r *report.Record) error { return report.WriteJSON(stdout, r) }
	}
	return o, nil
}

// outputFiles gives each file once, or one measurement would pass for two samples.
func outputFiles(c *cli.Context) (files []setting) {
	if s := lookUp(c, "output", ""); s.source == fromEnvironment {
		return []setting{s}
	}
	seen := map[string]bool{}
	for _, path := range c.StringSlice("output") {
		if file := destinationOf(path); !seen[file] {
			seen[file], files = true, append(files, setting{"output", path, fromCommandLine})
		}
	}
	return files
}

func (o *output) checkFiles() error {
	for _, file := range o.files {
		err := checkAppendable(file.value)
		if err == nil && filepath.Ext(file.value) != ".jsonl" {
			err = errors.New("the name must end in .jsonl")
		}
		if err != nil {
			return fmt.Errorf("%v: %w", file, err)
		}
	}
	return nil
}

// Record tries every destination, so that one that fails loses nothing.
func (o *output) Record(r *report.Record) error {
	var errs []error
	for _, file := range o.files {
		errs = append(errs, report.Append(file.value, r))
	}
	errs = append(errs, o.print(r))
	if r.Status != report.StatusOK {
		o.sawFailure = true
		complain(exitFailed, errors.New(r.Error))
	}
	return errors.Join(errs...)
}

// Progress draws a bar if standard error is a terminal.
func (o *output) Progress(title string, steps int) (update func(uint64), done func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil, func() {}
	}
	bar := progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(30), progressbar.OptionSetRenderBlankState(true))
	// Drawing is a courtesy, and its errors do not matter.
	return func(taken uint64) { _ = bar.Set(int(taken)) }, func() { _ = bar.Clear() }
}
