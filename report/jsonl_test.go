package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAppendStartsOnALineOfItsOwn(t *testing.T) {
	var line strings.Builder
	if err := WriteJSON(&line, sample()); err != nil {
		t.Fatal(err)
	}
	var back Record
	if err := json.Unmarshal([]byte(line.String()), &back); err != nil || !reflect.DeepEqual(&back, sample()) || strings.Count(line.String(), "\n") != 1 {
		t.Fatalf("%q reads back as %+v: %v", &line, back, err)
	}
	for before, kept := range map[string]string{"": "", "{}\n": "{}\n", `{"torn`: "{\"torn\n"} {
		path := filepath.Join(t.TempDir(), "results.jsonl")
		if before != "" {
			if err := os.WriteFile(path, []byte(before), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			if err := Append(path, sample()); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(path); string(got) != kept+line.String()+line.String() {
			t.Errorf("after %q the file holds %q", before, got)
		}
	}
}

func TestAppendReportsAFileThatCannotBeWritten(t *testing.T) {
	if err := Append(filepath.Join(t.TempDir(), "missing", "results.jsonl"), sample()); err == nil {
		t.Error("no error")
	}
}

// Without the lock, one appender would see another's line half written and end it.
func TestAppendersDoNotTearLines(t *testing.T) {
	const appenders, each = 4, 5
	path := filepath.Join(t.TempDir(), "results.jsonl")
	var group sync.WaitGroup
	for range appenders {
		group.Go(func() {
			for range each {
				if err := Append(path, sample(func(r *Record) { r.Error = strings.Repeat("x", 100_000) })); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	text, _ := os.ReadFile(path)
	records, warnings, err := Read(path)
	if len(records) != appenders*each || strings.Count(string(text), "\n") != len(records) || warnings != nil || err != nil {
		t.Errorf("%d records: %q, %v", len(records), warnings, err)
	}
}

// On NFS a long line reaches the file in several writes, as it does here.
func TestAppendWaitsForALineInProgress(t *testing.T) {
	line := lineFor(t, 0)
	path := save(t, t.TempDir(), "results.jsonl", line[:100])
	other, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		err = unix.FcntlFlock(other.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(30*time.Millisecond, func() {
		_, _ = other.WriteString(line[100:])
		_ = other.Close()
	})
	if err := Append(path, numbered(1)); err != nil {
		t.Fatal(err)
	}
	wantRead(t, path, 0, 1)
}
