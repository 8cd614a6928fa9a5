package selftest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode"

	"epbench/internal/formats"
	"epbench/report"
)

// nameWidth fits the longest name.
const nameWidth = 36

// Line is a check as --list shows it.
func (c Check) Line() string { return fmt.Sprintf("%-*s%s\n", nameWidth, c.Name, c.About) }

// Heading says what the checks will run on.
func Heading(setting *report.Record) string {
	text := report.Heading(setting)
	if setting.System.Emulated {
		text += "# the GPUs are emulated, so their checks say nothing of any hardware\n"
	}
	if setting.Config.Transport == "mpi" || strings.HasSuffix(setting.Config.Transport, "+mpi") {
		text += "# over mpi the tasks are the ranks: checks share their processes, and a crash ends the job\n"
	}
	return text + "#\n"
}

// Line is a result's row of the table. It ends with how many checks of the total are done.
func (r Result) Line(done, total int) string {
	status, seconds := r.Status, fmt.Sprintf("%.2fs", r.Seconds)
	switch r.Status {
	case Failed:
		status = strings.ToUpper(status)
	case Skipped:
		seconds = "-"
	}
	// Errors quote hosts and libraries, which must not start a row or drive the terminal.
	why := strings.Join(strings.FieldsFunc(cmp.Or(r.Error, r.Reason, r.detour), unicode.IsControl), " ")
	row := strings.TrimSpace(fmt.Sprintf("%-*s%-8s%7s  %s", nameWidth, r.Name, status, seconds, why))
	return fmt.Sprintf("%s  (%d of %d)\n", row, done, total)
}

// Count gives the number of results with a status.
func Count(results []Result, status string) (n int) {
	for _, r := range results {
		if r.Status == status {
			n++
		}
	}
	return n
}

// Summary ends the table.
func Summary(results []Result) string {
	var seconds float64
	for _, r := range results {
		seconds += r.Seconds
	}
	return fmt.Sprintf("#\n# %d passed, %d failed, %d skipped, in %.1fs\n", Count(results, Passed), Count(results, Failed), Count(results, Skipped), seconds)
}

var writers = map[string]func(io.Writer, []Result) error{".json": writeJSON, ".xml": writeJUnit}

func writerOf(path string) func(io.Writer, []Result) error {
	return writers[strings.ToLower(filepath.Ext(path))]
}

// CheckName says whether Save knows a file's extension.
func CheckName(path string) error {
	if writerOf(path) == nil {
		return errors.New("the name must end in .xml, for JUnit, or .json")
	}
	return nil
}

// Save replaces a file with results. The checks that are still to come are
// written as failed, so that a job which is cut short leaves no green report.
func Save(path string, results []Result, toCome []Check) error {
	all := append([]Result{}, results...)
	for _, c := range toCome {
		all = append(all, Result{Check: c, Status: Failed, Error: "the job ended before this check did"})
	}
	return formats.Replace(path, func(w io.Writer) error { return writerOf(path)(w, all) })
}

func writeJSON(w io.Writer, results []Result) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(results)
}

func writeJUnit(w io.Writer, results []Result) error {
	tests := make([]formats.Test, len(results))
	for i, r := range results {
		tests[i] = formats.Test{
			Class: "epbench.selftest." + r.Group, Name: r.Name, Seconds: r.Seconds,
			Failure: r.Error, Skipped: r.Reason, Output: strings.Join(r.Stderr, "\n"),
		}
	}
	return formats.WriteJUnit(w, "epbench selftest", tests)
}
