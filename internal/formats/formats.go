// Package formats writes results for other programs to read. Whatever came from
// a user or a machine, such as a host's name, stays text in every format.
package formats

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/page"
	"epbench/report"
)

// A format is one kind of file.
type format struct {
	extension string
	records   func(io.Writer, []*report.Record) error
	// comparison is nil for a store, which verdicts would spoil.
	comparison func(io.Writer, *compare.Result) error
}

var table = []format{
	{".jsonl", writeJSONLines, nil},
	{".json", writeJSON[*report.Record], func(w io.Writer, result *compare.Result) error { return writeJSON(w, result.Cases) }},
	{".csv", writeCSV, WriteComparisonAsCSV},
	{".xml", writeRecordsAsJUnit, writeComparisonAsJUnit},
	{".html", page.Write, page.WriteComparison},
	{".md", writeMarkdown, writeComparisonAsMarkdown},
	{".prom", writePrometheus, writeComparisonAsPrometheus},
}

// Extensions lists the kinds of file, for help and errors.
func Extensions() string {
	names := make([]string, len(table))
	for i, f := range table {
		names[i] = f.extension
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

func formatOf(path string) (format, error) {
	for _, f := range table {
		if strings.EqualFold(filepath.Ext(path), f.extension) {
			return f, nil
		}
	}
	return format{}, errors.New("the name must end in " + Extensions())
}

// Check says whether a file's name has an extension that Write knows.
func Check(path string) error {
	_, err := formatOf(path)
	return err
}

// IsStore says whether a file is one that measuring appends to.
func IsStore(path string) bool { return strings.EqualFold(filepath.Ext(path), ".jsonl") }

// Write replaces a file with records, in the format that its extension names.
func Write(path string, records []*report.Record) error {
	f, err := formatOf(path)
	if err != nil {
		return err
	}
	return Replace(path, func(w io.Writer) error { return f.records(w, records) })
}

// CheckForComparison is Check for WriteComparison.
func CheckForComparison(path string) error {
	if IsStore(path) {
		return errors.New("a .jsonl file is for records; for the verdicts, name a .json file")
	}
	return Check(path)
}

// WriteComparison replaces a file with verdicts, in the format that its extension names.
func WriteComparison(path string, result *compare.Result) error {
	if err := CheckForComparison(path); err != nil {
		return err
	}
	f, _ := formatOf(path)
	return Replace(path, func(w io.Writer) error { return f.comparison(w, result) })
}

// Replace writes a file beside the old one and then renames it, so that a
// reader never sees half, and a failure leaves the old one whole.
func Replace(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	if _, linkErr := os.Readlink(path); linkErr == nil || err == nil && !old.Mode().IsRegular() {
		return fill(path, write) // a pipe, a device, or a link to what is yet to be
	}
	draft := filepath.Join(filepath.Dir(path), ".epbench-"+rand.Text())
	if err = fill(draft, write); err == nil && old != nil {
		err = os.Chmod(draft, old.Mode())
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft) // it may never have been made
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func fill(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := bufio.NewWriterSize(file, 1<<16)
	if err := write(buffer); err != nil {
		return err
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	return file.Close()
}

func writeJSONLines(w io.Writer, records []*report.Record) error {
	for _, r := range records {
		if err := report.WriteJSON(w, r); err != nil {
			return err
		}
	}
	return nil
}

func writeJSON[T any](w io.Writer, items []T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(append([]T{}, items...))
}
