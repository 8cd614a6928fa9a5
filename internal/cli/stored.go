package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/formats"
	"epbench/report"
)

// refuseAlone ends a command that the other tasks take no part in, and so will not join to refuse.
func (p *program) refuseAlone(err error) error {
	p.code = complain(exitBadInput, err)
	return nil
}

func readRecords(paths ...string) ([]*report.Record, error) {
	records, warnings, err := report.Read(paths...)
	printWarnings(warnings)
	return records, err
}

func readSomeRecords(paths []string) ([]*report.Record, error) {
	records, err := readRecords(paths...)
	if err == nil && len(records) == 0 {
		err = fmt.Errorf("there are no records in %s", strings.Join(paths, ", "))
	}
	return records, err
}

// readBaseline refuses one that nothing could be slower than.
func readBaseline(path string) ([]*report.Record, error) {
	records, err := readRecords(path)
	serves := func(r *report.Record) bool { return r.Status == report.StatusOK && compare.Metric{}.In(r) }
	if err == nil && !slices.ContainsFunc(records, serves) {
		err = fmt.Errorf("the baseline %s holds no good record with a figure to compare with", path)
	}
	return records, err
}

// checkDestinations makes sure that files can be written, that what is added to a store can be read back,
// and that no file would replace an input.
func checkDestinations(files []setting, checkName func(string) error, inputs []string) error {
	for _, file := range files {
		err := cmp.Or(checkName(file.value), checkAppendable(file.value))
		switch {
		case err != nil:
		case formats.IsStore(file.value):
			if unreadable := report.CheckStore(file.value); unreadable != nil {
				err = fmt.Errorf("records that are added to it could not be read back: %w", unreadable)
			}
		default:
			err = cmp.Or(checkReplaceable(file.value), checkNoInput(file.value, inputs))
		}
		if err != nil {
			return fmt.Errorf("%v: %w", file, err)
		}
	}
	return nil
}

// checkNoInput takes a file in a folder of results for an input only if it holds records.
func checkNoInput(path string, inputs []string) error {
	for _, input := range inputs {
		isInput := sameFile(input, path)
		if !isInput && strings.EqualFold(filepath.Ext(path), ".json") && isWithin(path, input) {
			records, _, _ := report.Read(path) // If it cannot be read, it holds none.
			isInput = len(records) > 0
		}
		if isInput {
			return fmt.Errorf("it would replace an input, %s", input)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && x.Mode().IsRegular() && os.SameFile(x, y)
}

// isWithin says whether a file, which need not exist yet, is at another path or in the folder there.
// It may be so by its own name, or by where its links lead.
func isWithin(path, outer string) bool {
	folder := destinationOf(strings.TrimRight(outer, "/") + "/.")
	named := filepath.Join(destinationOf(filepath.Dir(path)+"/."), filepath.Base(path))
	return sameFile(path, outer) || strings.HasPrefix(destinationOf(path), folder+"/") || strings.HasPrefix(named, folder+"/")
}

// isDumped says whether a file is where --dump writes a rank's arrays.
func isDumped(path, dump string) bool {
	return isWithin(path, dump) && strings.HasPrefix(filepath.Base(filepath.Dir(destinationOf(path))), "rank")
}

func recordPrinter(format string, w io.Writer, table *report.Table) func(*report.Record) error {
	switch format {
	case formatJSON:
		return func(r *report.Record) error { return report.WriteJSON(w, r) }
	case formatCSV:
		return formats.NewCSV(w).Write
	}
	return table.Write
}
