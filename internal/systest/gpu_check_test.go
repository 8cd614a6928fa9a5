package systest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// gpuCheck runs the script, small, on two GPUs. It takes the first argument
// for the program and ignores the rest.
func gpuCheck(t *testing.T, settings ...string) command {
	t.Helper()
	testenv.Slow(t)
	sizes := []string{"GPU_CHECK_STEP_TOKENS=1", "GPU_CHECK_KERNEL_TOKENS=2", "GPU_CHECK_ITERS=1", "EPBENCH_SYSFS=" + t.TempDir(),
		"EPBENCH_PYTHON=/nonexistent"}
	c := onTwoGPUs(t, append(sizes, settings...)...).behind(script("gpu-check.sh"))
	c.deadline = 4 * patience
	return c
}

func (j *job) checkSummary() string {
	_, summary, _ := strings.Cut(j.stdout(), "== summary\n")
	return summary
}

// fromArchive reads a file in the one archive that the script must have left.
func (j *job) fromArchive(name string) string {
	j.t.Helper()
	left, err := filepath.Glob(filepath.Join(j.dir, "*"))
	check(j.t, err)
	text, err := exec.Command("tar", "-xzOf", only(j.t, left), "gpu-check/"+name).Output()
	check(j.t, err)
	return string(text)
}

const withoutNCCL = "EPBENCH_NCCL_LIB=/nonexistent/libnccl.so.2"

func TestGPUCheckPasses(t *testing.T) {
	t.Parallel()
	j := gpuCheck(t, "EPBENCH_NIXL_LIB="+testenv.NIXL(t), "UCX_NET_DEVICES=lo", "EPBENCH_FORMAT=json").run(t).wantExit(0)
	for _, line := range []string{
		"ok +GPU 0: kernels", "ok +GPU 1: kernels", "skipped +GPU 1: the kernels' target", "ok +shm, 2 ranks: other payloads",
		"ok +shm, 2 ranks: a killed rank", "ok +nixl, 2 ranks: steps", "ok +nixl, 2 ranks: control plane", "ok +nixl, 2 ranks: a killed rank",
		"ok +nccl, 2 ranks: steps", "ok +nccl, 2 ranks: a killed rank", "skipped +loopback through the NICs",
		"ok +resident on GPU 0: kernels", "skipped +resident: the steps' targets", "ok +resident over shm, 2 ranks: steps from a graph",
		"ok +resident over shm, 2 ranks: a killed rank", "skipped +deepep: /nonexistent does not run",
		"ok +resident: the GPU's timer",
	} {
		matches(t, j.checkSummary(), "(?m)^"+line)
	}
	matches(t, j.stdout(), `(?s)== GPU 1: kernels at 2 tokens.*GPU-f1.*scatter kernel .*copy.*reduce kernel .*copy`)
	matches(t, j.fromArchive("records.jsonl"), `"protocol":"ht"`)
	matches(t, j.fromArchive("doctor.json"), `"nixl_registers_gpu_memory":true`)
	matches(t, j.fromArchive("log.txt"), "(?s)== shm, 2 ranks: steps.*== summary")
}

func TestGPUCheckFails(t *testing.T) {
	t.Parallel()
	summary := gpuCheck(t, withoutNCCL, "FAKE_GPU_FAULTS=no-peer-access").run(t).wantExit(1).checkSummary()
	for _, line := range []string{"ok +GPU 0: kernels", "FAILED +shm, 2 ranks: steps.*no peer access", "skipped +nixl: .*nonexistent", "skipped +nccl: .*nonexistent"} {
		matches(t, summary, "(?m)^"+line)
	}
	j := gpuCheck(t, "CUDA_VISIBLE_DEVICES=").run(t).wantExit(1)
	matches(t, j.stderr(), "sees no GPU")
	matches(t, j.fromArchive("summary.txt"), "FAILED .*sees no GPU")
}

// With its cache of memory types and no CUDA runtime, UCX refuses GPU memory. The NICs exist only in sysfs.
func TestGPUCheckFailsOnStagingAndIdleNICs(t *testing.T) {
	t.Parallel()
	skipIfCUDARuntime(t)
	c := gpuCheck(t, withoutNCCL, "EPBENCH_NIXL_LIB="+testenv.NIXL(t), "UCX_MEMTYPE_CACHE=y", "EPBENCH_SYSFS="+idleNIC(t))
	summary := c.within(unshare(t, "--net", raiseLo)...).run(t).wantExit(1).checkSummary()
	for _, line := range []string{
		"ok +shm, 2 ranks: steps", "FAILED +nixl, 2 ranks: steps: staged through the host: a trial",
		"FAILED +nixl loopback, 2 ranks: steps.*--require=gpudirect", "(FAILED|skipped) +verbs",
	} {
		matches(t, summary, "(?m)^"+line)
	}
}

// The targets apply only to real GPUs, so a script replays a real table without
// its marks, and with the figures that the test wants for the engine that is asked for.
const replayTable = `
echo '  GPU: GPU-00000000-0000-0000-0000-000000000000'
echo '{"name":"nixl-ep","available":true}'
case $* in
*--inject=kill:1*) echo 'epbench: rank 1 (here): was killed by SIGKILL'; exit 1 ;;
*--engine=resident*) percent=$RESIDENT_PERCENT step=10.0 ;;
*--engine=nixl-ep*) percent=100 step=$NIXL_EP_STEP ;;
*) percent=$PERCENT step=$STEP ;;
esac
echo "$TABLE" | sed -E "s/emulated//g; s/[0-9]+% of/$percent% of/" | awk -v step="$step" '$1 == "e2e" { $8 = step } 1'
`

func TestGPUCheckHoldsSpeedToTheTargets(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	table, _ := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0").tableAndRecord(t, small, brief)
	replay := filepath.Join(t.TempDir(), "replay")
	check(t, os.WriteFile(replay, []byte(replayTable), 0o755))
	run := func(change ...string) *job {
		justMet := []string{"GPU_CHECK_KERNEL_TOKENS=4096", "TABLE=" + table, "PERCENT=70", "RESIDENT_PERCENT=85", "STEP=20.0", "NIXL_EP_STEP=10.0"}
		return gpuCheck(t, append(justMet, change...)...).behind(replay).run(t)
	}
	matches(t, run().wantExit(0).checkSummary(), "ok +resident, 1 tokens: 10.0 us, 50% of builtin's 20.0 us")
	for change, slow := range map[string]string{
		"PERCENT=69":          "GPU 0: reduce kernel .* 69% of",
		"RESIDENT_PERCENT=84": "resident on GPU 0: scatter kernel .* 84% of",
		"STEP=19.9":           "resident, 1 tokens: 10.0 us, 51% of builtin's",
		"NIXL_EP_STEP=9.9":    "resident, 1 tokens: 10.0 us, 102% of nixl-ep's",
	} {
		matches(t, run(change).wantExit(3).checkSummary(), "SLOW +"+slow)
	}
}

// This runs DeepEP's cases over its stand-in, and skips what the other tests cover. The target
// does not apply to an emulated run, so the step that is set beside the benchmark is a fixed one.
const onlyLibraries = `#!/bin/bash
case $* in
doctor*) printf '  GPU: GPU-00000000-0000-0000-0000-00000000000%d\n' 0 1 ;;
engines*) echo '{"name":"deepep","available":true}' ;;
*--cache=cold*--format=json) echo '{"ranks":[{"mean_us":100},{"mean_us":110}]}' ;;
*--engine=deepep*) [[ -z $REAL ]] || exec "$REAL" "$@" ;;
esac
`

func TestGPUCheckRunsTheLibraries(t *testing.T) {
	t.Parallel()
	stub := filepath.Join(t.TempDir(), "epbench")
	check(t, os.WriteFile(stub, []byte(onlyLibraries), 0o755))
	summary := func(micros, program string) string {
		benchmark := "GPU_CHECK_BENCHMARK_DEEPEP=echo Dispatch + combine bandwidth: 1 GB/s, avg_t=" + micros + " us"
		c := gpuCheck(t, "GPU_CHECK_KERNEL_TOKENS=4096", benchmark, "REAL="+program)
		return c.warmly(t, libraryPath(t), "FAKE_TORCH_CUDA=1", "FAKE_DEEP_EP=v2.5").behind(stub).run(t).wait().checkSummary()
	}
	got := summary("100.0", binary)
	for _, line := range []string{
		"skipped +deepep, ll, 2 ranks: .*does not take --protocol=ll", "ok +deepep, ht, 2 ranks: every step checked",
		"ok +deepep, ht, 2 ranks: steps from a graph", "ok +deepep, ht, 2 ranks: a killed rank",
		"ok +deepep beside its own benchmark: 105.00 us against 100.00 us",
	} {
		matches(t, got, "(?m)^"+line)
	}
	for _, micros := range []string{"99.9", "110.6"} {
		matches(t, summary(micros, ""), "(?m)^SLOW +deepep beside its own benchmark")
	}
}
