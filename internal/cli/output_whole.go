package cli

import (
	"errors"
	"os"
	"time"

	"epbench/internal/formats"
	"epbench/report"
)

// wholeFiles are the outputs that cannot be appended to. They are replaced as
// the run goes, so that one which is killed leaves most of what it measured.
type wholeFiles struct {
	paths   []string
	records []*report.Record
	written int
	due     time.Time
	// found is when each was last changed, on a task that would only write
	// them if task 0 were lost. It has none of the earlier records.
	found map[string]time.Time
}

func newWholeFiles(files []setting, task int) wholeFiles {
	w := wholeFiles{found: map[string]time.Time{}}
	for _, file := range files {
		if formats.IsStore(file.value) {
			continue
		}
		w.paths = append(w.paths, file.value)
		if task == 1 {
			w.found[file.value] = lastChange(file.value)
		}
	}
	return w
}

func lastChange(path string) time.Time {
	if info, err := os.Stat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func (w *wholeFiles) add(r *report.Record) {
	if w.paths != nil {
		w.records = append(w.records, r)
	}
}

// writeIfDue spends at most a twentieth of the run's time, however long that gets.
func (w *wholeFiles) writeIfDue() {
	began := time.Now()
	if began.Before(w.due) {
		return
	}
	for _, path := range w.paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return // a pipe would get each record many times
		}
	}
	_ = w.write() // which the end of the run tries again, and reports
	w.due = time.Now().Add(20 * time.Since(began))
}

func (w *wholeFiles) write() error {
	if w.written == len(w.records) {
		return nil
	}
	var errs []error
	for _, path := range w.paths {
		if found, isBackup := w.found[path]; !isBackup || found.Equal(lastChange(path)) {
			errs = append(errs, formats.Write(path, w.records))
		}
	}
	if errors.Join(errs...) == nil {
		w.written = len(w.records)
	}
	return errors.Join(errs...)
}
