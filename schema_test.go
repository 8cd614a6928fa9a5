package main

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"epbench/internal/testenv"
)

var freeze = flag.String("freeze", "", "add the records of the ...FitTheSchema tests to this file, as a schema's first release does once")

// misfit says why a line does not fit the published schema.
func misfit(t *testing.T) func(line string) error {
	t.Helper()
	var schema jsonschema.Schema
	check(t, json.Unmarshal([]byte(readText(testenv.Root(), "docs", "record.schema.json")), &schema))
	resolved, err := schema.Resolve(nil)
	check(t, err)
	return func(line string) error {
		var record any
		check(t, json.Unmarshal([]byte(line), &record))
		return resolved.Validate(record)
	}
}

func wantFit(t *testing.T, records string) {
	t.Helper()
	fit := misfit(t)
	for line := range strings.Lines(records) {
		if err := fit(line); err != nil {
			t.Errorf("%v\n%s", err, line)
		}
	}
}

// keep adds records to the file that -freeze names, without this machine's paths.
func keep(t *testing.T, records string) {
	t.Helper()
	if *freeze == "" {
		return
	}
	built, err := filepath.EvalSymlinks(filepath.Join(testenv.Root(), "build"))
	check(t, err)
	elsewhere := strings.NewReplacer(binary, "epbench", built, "/opt/epbench/build", testenv.Root(), "/opt/epbench")
	check(t, os.WriteFile(*freeze, []byte(readText(*freeze)+elsewhere.Replace(records)), 0o666))
}

func TestRealRecordsFitTheSchema(t *testing.T) {
	t.Parallel()
	everyKind, store := sweepOf(t, `matrix:
  - mode: [e2e, dispatch, combine]
  - {mode: control, rounds: 2}
  - {mode: pairs, sizes: 8}
  - {mode: elastic, plan: [[[0, 1], [0, 1, 2], [0, -1, 2]]], num-processes: 3}
  - {model: deepseek-v3, protocol: ht, tokens-by-rank: [[0, 4, 4]], num-processes: 3, mask: 1, drop: 0.1}
  - {inject: [kill:1, corrupt:0, delay:1:1ms], max-p99: 1ns}
  - {topk: 99}`)
	text := alone.run(t, everyKind).wantExit(1).stdout() +
		onTwoGPUs(t).run(t, small, brief, "--transport=shm,nccl").wantExit(0).stdout() +
		mpirun(t, mpich, 2).behind("env", "EPBENCH_NIXL_LIB="+testenv.NIXL(t)).run(t, small, brief, "--transport=mpi,nixl").wantExit(0).stdout()
	equal(t, "records", strings.Count(text, "\n"), 15)
	equal(t, "good records", strings.Count(text, `","status":"ok","time"`), 12)
	keep(t, strings.ReplaceAll(text, filepath.Dir(store)+"/", ""))
	wantFit(t, text+readText(testenv.Root(), "report", "testdata", "schema1.jsonl"))
	fit := misfit(t)
	good, _, _ := strings.Cut(text, "\n")
	for from, to := range map[string]string{
		`"schema":1`: `"schema":2`, `"status":"ok"`: `"status":"failed"`, `"tokens":4`: `"tokens":"4"`, `"p99":`: `"p98":`, `"launcher":`: `"by":`,
	} {
		equal(t, "fitting with "+to, fit(strings.Replace(good, from, to, 1)) == nil, false)
	}
}
