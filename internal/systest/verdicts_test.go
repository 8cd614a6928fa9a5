package systest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/testenv"
	"epbench/report"
)

// verdictsIn passes over the lines that are records.
func verdictsIn(t *testing.T, output string) (cases []compare.Case) {
	t.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, `{"verdict":`) {
			var c compare.Case
			check(t, json.Unmarshal([]byte(line), &c))
			cases = append(cases, c)
		}
	}
	return cases
}

func TestArmsOfAVariableTakeTurns(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: {env.UCX_TLS: [null, tcp], env.EPBENCH_SIMD: scalar, repeat: 2}")
	c := mpirun(t, mpich, 2)
	c.env = append(c.env, "UCX_TLS=all", "NVSHMEM_A=1", "CUDA_B=2", "MLX5_C=3")
	c.measure(t, words, "--label=site=north")
	var seen []string
	calm := filepath.Join(t.TempDir(), "calm.jsonl")
	for _, r := range storedIn(t, store) {
		r.Degraded = nil // A record that lost its CPU to other tests would be left out of the pairs.
		check(t, report.Append(calm, r))
		s := r.System.Settings // which the rank read from its own environment
		seen = append(seen, fmt.Sprintf("%s/%s", r.Config.Env["UCX_TLS"], s["UCX_TLS"]))
		equal(t, "the rest", r.System.SIMD+s["NVSHMEM_A"]+s["CUDA_B"]+s["MLX5_C"]+r.Labels["site"], "scalar123north")
	}
	equal(t, "what was asked for and what ranks had", strings.Join(seen, " "), "/ tcp/tcp / tcp/tcp")
	v := only(t, verdictsIn(t, alone.run(t, "compare --by env.UCX_TLS", calm).wantExit(0).stdout()))
	equal(t, "the verdict's arms", fmt.Sprintln(v.Arm, v.Against, v.Pairs), "tcp unset 2\n")
}

func TestAVariableIsSetBeforeAnyLibraryLoads(t *testing.T) {
	t.Parallel()
	words, _ := sweepOf(t, "matrix: [{env.LD_PRELOAD: absent-library.so}, {tokens: 5}]")
	j := alone.run(t, words, "--num-processes=1").wantExit(0)
	equal(t, "the loader's complaints", strings.Count(j.stderr(), "absent-library.so"), 1)

	// Tasks that are their own ranks can take a variable only before MPI starts.
	j = mpirun(t, openMPI, 2).run(t, small, brief, "--transport=mpi --env OMPI_MCA_btl_base_verbose=100").wantExit(0)
	matches(t, j.stderr(), "btl component")
	mpirun(t, mpich, 2).run(t, small, brief, "--transport=shm,mpi --env UCX_TLS=tcp").wantRefusal("started before UCX_TLS could be changed")
}

// rewritten saves copies of a record, with each of some step times.
func rewritten(t *testing.T, r report.Record, micros ...float64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "baseline.jsonl")
	r.Run, r.Degraded = "earlier", nil
	for repeat, p50 := range micros {
		r.Repeat, r.StepMicros = repeat, &report.Summary{P50: p50}
		check(t, report.Append(path, &r))
	}
	return path
}

func TestASweepMeasuresOnlyUnclearCasesAgain(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: {tokens: [1, 2], repeat: 2}")
	c := mpirun(t, mpich, 2)
	earlier := c.measure(t, strings.Fields(words)[:2]...)
	// No real time can settle the first case, and any is slower than the second's.
	baseline := filepath.Join(t.TempDir(), "both.jsonl")
	both := readText(rewritten(t, earlier[0], 1e-3, 1e9)) + readText(rewritten(t, earlier[1], 1e-3, 1e-3, 1e-3))
	check(t, os.WriteFile(baseline, []byte(both), 0o666))

	gate := words + " --baseline=" + baseline + " --output=" + store + ".xml"
	j := c.run(t, gate, "--max-repeat=5").wantExit(3)
	equal(t, "the run", outline(storedIn(t, store)), "1/0 2/0 1/1 2/1 1/2 1/3 1/4")
	equal(t, "the last look's share", storedIn(t, store)[6].RiskShare, 0.5)
	printed := verdictsIn(t, j.stdout())
	equal(t, "the verdicts", fmt.Sprintln(len(printed), printed[0].Verdict, printed[1].Verdict), "2 unclear slower\n")
	matches(t, readText(store+".xml"), `<failure message="slower: `)
	later := verdictsIn(t, alone.run(t, "compare", baseline, store).wantExit(3).stdout())
	equal(t, "what compare says later", later[0].Reason, printed[0].Reason)

	matches(t, alone.run(t, gate, "--resume --max-repeat=6 --dry-run").wantExit(0).stderr(), "1 case, 1 measurement")
	c.run(t, gate, "--resume --max-repeat=6").wantExit(3)
	equal(t, "what resuming adds", outline(storedIn(t, store)[7:]), "1/5")
}

func TestResumeNoticesThatACaseHasChanged(t *testing.T) {
	t.Parallel()
	model := filepath.Join(t.TempDir(), "config.json")
	save := func(experts int) {
		check(t, os.WriteFile(model, fmt.Appendf(nil, `{"hidden_size":64,"num_local_experts":%d,"num_experts_per_tok":2}`, experts), 0o666))
	}
	words, store := sweepOf(t, "matrix: {model: "+model+"}")
	save(8)
	alone.measure(t, words)
	words += " --resume --repeat=2"
	alone.onGPUs(t).run(t, words).wantRefusal(`device=cpu \(now cuda\)`)
	save(16)
	alone.run(t, words).wantRefusal(`experts=8 \(now 16\)`)
	save(8)
	alone.measure(t, words)
	equal(t, "the run", outline(storedIn(t, store)), "4/0 4/1")
	// Other flags make other cases, of which no run is stored.
	matches(t, alone.run(t, words, "--num-processes=1").wantExit(0).stderr(), "warning: --resume: .* a new run starts")
}

func TestResumeNoticesThatAModelsLayersHaveChanged(t *testing.T) {
	t.Parallel()
	model := filepath.Join(t.TempDir(), "config.json")
	save := func(layers int) {
		check(t, os.WriteFile(model, fmt.Appendf(nil, `{"num_experts":8,"moe_topk":2,"num_hidden_layers":%d}`, layers), 0o666))
	}
	words, store := sweepOf(t, "matrix: {model: ["+model+", mixtral-8x7b]}")
	save(4)
	alone.measure(t, words)
	save(40)
	alone.run(t, words, "--resume --repeat=2").wantRefusal(`moe_layers=4 \(now 40\)`)
	save(4)
	equal(t, "new records", len(alone.measure(t, words, "--resume --repeat=2")), 2)

	// Older releases stored no number of layers.
	older := strings.NewReplacer(`"moe_layers":4,`, "", `"moe_layers":32,`, "").Replace(readText(store))
	equal(t, "having layers", strings.Contains(older, "moe_layers"), false)
	check(t, os.WriteFile(store, []byte(older), 0o666))
	equal(t, "new records after older ones", len(alone.measure(t, words, "--resume --repeat=3")), 2)
}

func TestAReaderCannotStopASweep(t *testing.T) {
	t.Parallel()
	// Each record is larger than a pipe, and each rank prints a line.
	flags := " --label=a=" + strings.Repeat("x", 30000) + " --env=LD_PRELOAD=absent.so"
	for name, reader := range map[string]string{
		"paused": `{ until [ "$(grep -sc schema STORE)" = 4 ]; do sleep 0.1; done; grep -c '^{"schema".*}$'; }`,
		"gone":   "{ head -c 1 >/dev/null; echo 4; }",
	} {
		parallel(t, name, func(t *testing.T) {
			words, store := sweepOf(t, "matrix: {tokens: 1..4}")
			script := `set -o pipefail; "$@" 2>&1 | ` + strings.Replace(reader, "STORE", store, 1)
			j := alone.behind("bash", "-c", script, "bash").run(t, words, flags).wantExit(0)
			equal(t, "what the reader got", j.stdout(), "4\n")
			equal(t, "the run", outline(storedIn(t, store)), "1/0 2/0 3/0 4/0")
		})
	}
}

func TestARunThatLosesItsCPUIsDegraded(t *testing.T) {
	testenv.Slow(t)
	pinned := onOneCPU(t)
	c := alone.warmly(t).behind(pinned...)
	for range 3 {
		busy := exec.Command(pinned[0], append(pinned[1:], "sh", "-c", "while :; do :; done")...)
		check(t, busy.Start())
		t.Cleanup(func() {
			_ = busy.Process.Kill()
			_ = busy.Wait()
		})
	}
	for _, flags := range []string{"--iters=500", "--iters=50 --engine=torch --hidden=2048"} {
		r := only(t, c.measure(t, "--num-processes=1 --tokens=64 --no-diagnosis", flags))
		matches(t, only(t, r.Degraded), `^rank 0 \(.*\) lost \d+% `+figures.LostTime)
	}
}
