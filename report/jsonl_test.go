package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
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
