package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

var batchScripts = script("batch")

// onLoginNode runs a shell script beside a Slurm of its own, with emulated GPUs.
// There `submit` is sbatch, which waits for the job and prints its exit code.
func onLoginNode(t *testing.T, script string) *job {
	t.Helper()
	testenv.Slow(t)
	const prelude = `set -e; export EPBENCH=$1; unset CUDA_VISIBLE_DEVICES
finish() {
	while [ -n "$(squeue --noheader --job $1 2>/dev/null)" ]; do sleep 0.2; done
	scontrol show job $1 | grep -o ' ExitCode=.*'
	cat ./*-$1.log >&2
}
start() { sbatch --parsable --gpus-per-node=1 "$@"; }
submit() { finish $(start "$@"); }
`
	c := command{
		prefix:   append(testenv.SlurmArgv(t, "SchedulerParameters=batch_sched_delay=0"), "sh", "-c", prelude+script, "sh"),
		env:      []string{"BATCH=" + batchScripts, "EPBENCH_TRANSPORT=nccl"},
		deadline: 5 * patience,
	}
	return c.onGPUs(t).run(t).wantExit(0)
}

func exitCodes(j *job) string {
	return strings.Join(strings.Fields(strings.NewReplacer("ExitCode=", "", ":0", "").Replace(j.stdout())), " ")
}

// The nightly gate's guide has the later nights.
func TestNightlyBatchScriptSaysHowToPinABaseline(t *testing.T) {
	t.Parallel()
	j := onLoginNode(t, `
echo '{settings: {hidden: 200, warmup: 0, iters: 3}, matrix: {tokens: [1, 2]}}' >'my sweep.yaml'
submit $BATCH/nightly.sbatch 'my sweep.yaml' 'the results'
eval "$(grep '^  ln -s ' epbench-nightly-1.log)"
`)
	equal(t, "the night's exit code", exitCodes(j), "0")
	results := filepath.Join(j.dir, "the results")
	nights, _ := filepath.Glob(filepath.Join(results, "nights", "*"))
	equal(t, "the baseline", readText(results, "baseline"), readText(only(t, nights)))
}

// Slurm ends a job at its time limit as it does to requeue it, with SIGTERM to every process.
func TestNightlyBatchScriptGoesOnWhenRequeued(t *testing.T) {
	t.Parallel()
	j := onLoginNode(t, `
cases() { echo "{settings: {hidden: 200, warmup: 0, iters: 1, timeout: 1h}, matrix: [{tokens: 1}, $1, {tokens: 3, inject: kill:1}]}" >sweep.yaml; }
cases '{tokens: 2, inject: hang:0}'
job=$(start $BATCH/nightly.sbatch sweep.yaml results)
until grep -qs schema results/nights/*; do sleep 0.1; done
scontrol requeue $job
until [ "$(squeue --noheader --job $job --format=%T)" = PENDING ]; do sleep 0.1; done
cases '{tokens: 2}'
sleep 1.1 # slurmd refuses a launch in the very second of the last one's end
scontrol update job=$job StartTime=now
finish $job
`)
	equal(t, "the exit code", exitCodes(j), "1")
	matches(t, j.stderr(), "2 measurements to take, and 1 stored already")
	records := storedIn(t, filepath.Join(j.dir, "results", "nights"))
	if outline(records) != "1/0 2/0 3/0:failed" {
		t.Fatal(outline(records))
	}
	matches(t, only(t, records[2].Stderr), `^\[n2 rank 1\] rank 1 kills itself`)
	matches(t, records[2].Rerun, `^srun --nodes=2 --ntasks=2 '--nodelist=n\[1-2\]' .*--gpus-per-node=1 /.*/epbench .*--tokens=3 `)
}

// srun exits as its worst task did. This one's first task is killed in its second case.
func TestNightlyBatchScriptGoesOnPastALostTask(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	j := alone.behind("sh", "-c", `export EPBENCH=$1 SLURM_JOB_ID=7
cases() { echo "{settings: {hidden: 200, warmup: 0, iters: 1, timeout: 1h, num-processes: 1}, matrix: [{tokens: 1}, $1]}"; }
cases '{tokens: 2, inject: hang:0}' >sweep.yaml
cases '{tokens: 2}' >mended.yaml
cat >srun <<'END'
#!/bin/sh
[ -e mended.yaml ] || exec "$@"
"$@" &
until grep -qs schema results/nights/*; do sleep 0.1; done
mv mended.yaml sweep.yaml
kill -KILL $!
wait $!
END
chmod +x srun
PATH=$PWD:$PATH `+batchScripts+"/nightly.sbatch sweep.yaml results", "sh").run(t).wantExit(0)
	equal(t, "the night", outline(storedIn(t, filepath.Join(j.dir, "results", "nights"))), "1/0 2/0")
}

func TestOtherBatchScripts(t *testing.T) {
	t.Parallel()
	j := onLoginNode(t, `
submit $BATCH/run.sbatch --tokens=1 --hidden=200 --iters=1 --warmup=0 --max-p99=1ns
submit --nodes=2 $BATCH/ring-check.sbatch
eval "$(grep -o '"rerun":"[^"]*' epbench-1.jsonl | cut -d'"' -f4) --output=again.jsonl" >&2 || true
`)
	equal(t, "the exit codes", exitCodes(j), "3 2")
	first, again := only(t, storedIn(t, filepath.Join(j.dir, "epbench-1.jsonl"))), only(t, storedIn(t, filepath.Join(j.dir, "again.jsonl")))
	equal(t, "the rerun", fmt.Sprint(again.Config, again.World.Ranks, again.World.Nodes), fmt.Sprint(first.Config, 2, 2))
	// These nodes have no ring, which is what the check must say.
	matches(t, readText(j.dir, "ring-2", "inventory.json"), `(?s)"n1".*"n2"`)
	matches(t, readText(j.dir, "epbench-ring-2.log"), `n2 has no RDMA device`)
}

// The guide's test covers a slow node. Here doctor finds a lost GPU on one node, and a rank crashes on the other.
func TestQualifyDrainsANodeWithAnError(t *testing.T) {
	t.Parallel()
	j := onLoginNode(t, `
printf '#!/bin/sh\n[ "$SLURMD_NODENAME $1" != "n1 doctor" ] || export FAKE_GPU_FAULTS=gpu-lost\nexec %s "$@"\n' $EPBENCH >faulty
chmod +x faulty
export EPBENCH=$PWD/faulty EPBENCH_RUN=connection/barrier
submit --nodes=2 $BATCH/qualify.sbatch --tokens=1 --hidden=200 --sizes=8 --iters=1 --warmup=0 --inject=kill:1
`)
	equal(t, "the exit code", exitCodes(j), "1")
	equal(t, "the drain list", readText(j.dir, "qualify-1", "drain.txt"), "n1\n")
	matches(t, readText(j.dir, "qualify-1", "summary.md"), `\A# epbench: drain n1\n\n.*\n +pairs: .*rank 1 \(n2\)(?s:.*)\| doctor \| FAILED \|\n\| selftest \| passed \|\n`)
}

func TestExampleSweeps(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(batchScripts)
	check(t, err)
	var counts []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".yaml" {
			counts = append(counts, alone.run(t, "sweep --dry-run", filepath.Join(batchScripts, entry.Name())).wantExit(0).stderr())
		}
	}
	equal(t, "their sizes", strings.Join(counts, ""),
		"2 cases, 2 measurements to take\n9 cases, 27 measurements to take\n24 cases, 144 measurements to take\n"+
			"28 cases, 84 measurements to take\n9 cases, 27 measurements to take\n42 cases, 126 measurements to take\n")
}
