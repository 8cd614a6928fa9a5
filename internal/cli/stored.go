package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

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

// readBaseline refuses one that nothing could be slower than.
func readBaseline(path string) ([]*report.Record, error) {
	records, err := readRecords(path)
	serves := func(r *report.Record) bool { return r.Status == report.StatusOK && compare.Metric{}.In(r) }
	if err == nil && !slices.ContainsFunc(records, serves) {
		err = fmt.Errorf("the baseline %s holds no good record with a figure to compare with", path)
	}
	return records, err
}

// checkDestinations makes sure that files can be written, and that none would replace an input.
func checkDestinations(files []setting, checkName func(string) error, inputs []string) error {
	for _, file := range files {
		err := cmp.Or(checkName(file.value), checkAppendable(file.value))
		if err == nil && !formats.IsStore(file.value) {
			err = checkReplaceable(file.value)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", file, err)
		}
		if !formats.IsStore(file.value) && slices.ContainsFunc(inputs, func(input string) bool { return destinationOf(input) == destinationOf(file.value) }) {
			return fmt.Errorf("%v: it would replace the records that it is made from", file)
		}
	}
	return nil
}

func recordPrinter(format string, w io.Writer) func(*report.Record) error {
	switch format {
	case formatJSON:
		return func(r *report.Record) error { return report.WriteJSON(w, r) }
	case formatCSV:
		return formats.NewCSV(w).Write
	}
	return report.NewTable(w).Write
}
