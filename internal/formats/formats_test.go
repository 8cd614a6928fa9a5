package formats

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

// everyMode has three repeats of a step, a failure and a missed limit, and one record of each other mode.
func everyMode() []*report.Record {
	failed, missed := figurestest.Failed(16, "rank 1 died"), figurestest.Step(32, 400)
	failed.Stderr, failed.Rerun, missed.Missed = []string{"out of memory"}, "epbench --tokens=16", []string{"p99 is over 500 us"}
	return append(figurestest.Steps(8, 90, 100, 200), failed, missed, figurestest.Control(20), figurestest.Pairs(2), figurestest.Elastic(50, 70))
}

// hostile has the worst of names wherever text comes from a user or a machine.
func hostile() []*report.Record {
	good, failed := figurestest.Pairs(2), figurestest.Failed(8, figurestest.Hostile)
	good.Ranks[0].Host, good.Paths[0].Device, good.Config.Transport, good.System.CPU = figurestest.Hostile, figurestest.Hostile, figurestest.Hostile, figurestest.Hostile
	good.Warnings, good.Run, good.System.Settings = []string{figurestest.Hostile}, figurestest.Hostile, map[string]string{"- " + figurestest.Hostile: "1"}
	return []*report.Record{good, failed}
}

func hostileComparison() *compare.Result {
	before := hostile()
	before[0].Ranks[0].Host, before[0].System.Settings = "n0", nil
	return compare.Judge(before, hostile(), compare.Options{})
}

// regression has an unclear, a slower, a missing and a same case.
func regression(strict bool) *compare.Result {
	random := rand.New(rand.NewPCG(1, 1))
	before, after := figurestest.Night(random, 0, 4, 6, 0.001), figurestest.Night(random, 1, 3, 6, 0.001)
	figurestest.Slow(after, 1, 1.5)
	figurestest.Slow(after[:9], 2, 3)
	return compare.Judge(before, after, compare.Options{Threshold: 0.05, Strict: strict})
}

// written is the file that records, or a comparison, become.
func written(t *testing.T, extension string, content any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out"+extension)
	var err error
	if result, isComparison := content.(*compare.Result); isComparison {
		err = WriteComparison(path, result)
	} else {
		err = Write(path, content.([]*report.Record))
	}
	text, readErr := os.ReadFile(path)
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestJSONReadsBackWhole(t *testing.T) {
	records := slices.Concat(everyMode(), hostile())
	for _, name := range []string{"out.json", "out.JSONL"} {
		path := filepath.Join(t.TempDir(), name)
		if err := Write(path, records); err != nil {
			t.Fatal(err)
		}
		if read, warnings, err := report.Read(path); err != nil || warnings != nil || !reflect.DeepEqual(read, records) {
			t.Errorf("%s: read %d of %d records: %v %v", name, len(read), len(records), warnings, err)
		}
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	folder := t.TempDir()
	path, link := filepath.Join(folder, "out.md"), filepath.Join(folder, "link.md")
	if err := errors.Join(os.WriteFile(path, []byte("old"), 0o640), os.Symlink("out.md", link)); err != nil {
		t.Fatal(err)
	}
	err := Replace(link, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return errors.New("no space left")
	})
	entries, _ := os.ReadDir(folder)
	if text, _ := os.ReadFile(path); err == nil || string(text) != "old" || len(entries) != 2 {
		t.Errorf("error %v left %d bytes and %v", err, len(text), entries)
	}
	err = Write(link, everyMode())
	info, _ := os.Stat(path)
	if text, _ := os.ReadFile(path); err != nil || !strings.HasPrefix(string(text), "## epbench") || info.Mode() != 0o640 {
		t.Errorf("through the link: %v, mode %v, %q", err, info.Mode(), text)
	}
}

func TestEveryFormatOfAVerdictCarriesDoubtsAndLabels(t *testing.T) {
	before, after := figurestest.Steps(8, 100, 101, 99), figurestest.Steps(8, 101, 99, 100, 300)
	for _, r := range after {
		r.Ranks[1].GPUInfo = &report.GPU{}
		r.Labels = map[string]string{"site": "northsite"}
		r.Config.Model = "mymodel"
	}
	after[0].Ranks[1].GPUInfo = &report.GPU{UncorrectedECC: new(uint64(2)), ThrottleReasons: []string{"thermal"}}
	after[1].System.Settings = map[string]string{"FOO": "1"}
	after[3].Degraded = []string{"rank 0 lost 99% " + figures.LostTime}
	result := compare.Judge(before, after, compare.Options{Threshold: 0.05})
	var verdicts, rows strings.Builder
	if err := errors.Join(WriteComparisonAsTable(&verdicts, result), report.NewTable(&rows).Write(after[0])); err != nil {
		t.Fatal(err)
	}
	want := func(format, text string, words ...string) {
		for _, word := range append(words, "northsite", "mymodel") {
			if !strings.Contains(text, word) {
				t.Errorf("%s lacks %q", format, word)
			}
		}
	}
	doubts := []string{"1 of 4 new records had ECC errors: rank 1 (n1): 2 uncorrected", "throttled GPU", "ran degraded", "FOO (1 or unset)"}
	want("the table of verdicts", verdicts.String(), doubts...)
	want("the table of records", rows.String())
	want(".prom", written(t, ".prom", result), `kind="ecc"`, `kind="throttled"`, `kind="degraded"`, `kind="mixed"`)
	for _, extension := range []string{".json", ".csv", ".xml", ".md", ".html"} {
		want(extension, written(t, extension, result), doubts...)
		want(extension+" of records", written(t, extension, after), "FOO")
	}
}

func TestTheTableOfVerdicts(t *testing.T) {
	var out strings.Builder
	if err := errors.Join(WriteComparisonAsTable(&out, regression(false)), WriteComparisonAsTable(&out, hostileComparison())); err != nil {
		t.Fatal(err)
	}
	var rows []string
	for line := range strings.Lines(out.String()) {
		if line[0] != '#' {
			rows = append(rows, strings.Fields(line)[0])
		}
	}
	if !slices.Equal(rows, []string{"unclear", "slower", "missing", "same", "failed", "same"}) || strings.Contains(out.String(), "\x1b") ||
		!strings.Contains(out.String(), "# FAIL: 1 unclear, 1 slower, 1 missing, 1 same of 4 cases\n") {
		t.Error(out.String())
	}
}
