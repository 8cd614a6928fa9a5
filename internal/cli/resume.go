package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"epbench/internal/config"
	"epbench/internal/formats"
	"epbench/report"
)

// A history is a run's id, and what it has stored. Task 0 tells the others.
type history struct {
	Run     string
	Stored  config.Stored
	records []*report.Record
}

func runID(value string) (string, error) {
	const longest = 128
	if value = strings.TrimSpace(value); len(value) > longest || strings.ContainsFunc(value, unicode.IsControl) {
		return "", fmt.Errorf("must be one line of at most %d bytes", longest)
	}
	return value, nil
}

// lookBack names the run, and finds its records if it is being resumed.
func (m *measuring) lookBack() (h history, err error) {
	h.Run, h.Stored = m.out.run, config.Stored{}
	if m.resume {
		if h.records, err = m.out.readStore(); err != nil {
			return h, err
		}
	}
	if h.Run == "" {
		h.Run = lastRunOf(m.cases, h.records)
	}
	if h.Run == "" {
		h.Run = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	}
	h.records = slices.DeleteFunc(h.records, func(r *report.Record) bool { return r.Run != h.Run })
	for _, r := range h.records {
		h.Stored[config.Measurement{Case: r.Case, Repeat: r.Repeat}]++
	}
	return h, nil
}

// lastRunOf passes over other sweeps that share the store.
func lastRunOf(cases []config.Case, records []*report.Record) string {
	names := map[string]bool{}
	for _, c := range cases {
		names[c.Name()] = true
	}
	for _, r := range slices.Backward(records) {
		if names[r.Case] {
			return r.Run
		}
	}
	return ""
}

// fitsJob keeps one run from mixing jobs of different sizes.
func (h history) fitsJob(tasks int) error {
	for _, r := range h.records {
		if r.World.Tasks != tasks {
			return fmt.Errorf("--resume: run %s had %s, and this job has %d; launch it as before, or leave out --resume",
				h.Run, plural(r.World.Tasks, "task"), tasks)
		}
	}
	return nil
}

// readStore reads the first .jsonl output, which need not exist yet.
func (o *output) readStore() ([]*report.Record, error) {
	i := slices.IndexFunc(o.files, func(file setting) bool { return formats.IsStore(file.value) })
	if i < 0 {
		return nil, errors.New("--resume needs the --output=FILE.jsonl that holds the run's records")
	}
	switch info, err := os.Stat(o.files[i].value); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !info.Mode().IsRegular():
		return nil, fmt.Errorf("--resume cannot read records back from %v, which is not a plain file", o.files[i])
	}
	return readRecords(o.files[i].value)
}
