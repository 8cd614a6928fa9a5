package systest

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"epbench/internal/config"
	"epbench/internal/testenv"
	"epbench/report"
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

// The guests have no Slurm, so the rig's own launcher takes the place of srun.
func TestRigRingCheckRecordsFitTheSchema(t *testing.T) {
	rig, tools := testenv.RoCERig(t), t.TempDir()
	check(t, os.WriteFile(filepath.Join(tools, "srun"), []byte("#!/bin/sh\nexec "+config.ShellLine(rig.Each(ringOfFour))+` "$@"`), 0o755))
	const script = `EPBENCH=$1 "$0" --sizes=1K --warmup=1 --iters=3`
	j := command{
		prefix: []string{"sh", "-c", script, filepath.Join(batchScripts, "ring-check.sbatch")}, deadline: 4 * patience,
		// All maps but the first are for the ring the other way round, which must fail the job and not stop it.
		env: []string{"PATH=" + tools + ":" + os.Getenv("PATH"), "SLURM_JOB_ID=7",
			"B12X_ROCE_PEER_HCA_MAPS=1=0/2,2=0/3,3=1/3;0=0/2,2=1/3,3=1/2;0=1/2,1=0/2,3=1/3;0=1/3,1=0/3,2=0/2"},
	}.run(t).wantExit(1)
	found := filepath.Join(j.dir, "ring-7")
	r := only(t, storedIn(t, filepath.Join(found, "ring.jsonl")))
	equal(t, "the ring's status", r.Status, report.StatusOK)
	equal(t, "its paths", len(r.Paths), 24)
	matches(t, readText(found, "peer-maps.env"), "B12X_ROCE_PEER_HCA_MAPS=.?1=0/2,2=0/3,3=1/3;0=1/3,")
	equal(t, "having a page", strings.Contains(readText(found, "ring.html"), "<svg"), true)
	keep(t, readText(found, "ring.jsonl"))
	wantFit(t, readText(found, "ring.jsonl"))
}
