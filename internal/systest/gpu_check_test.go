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
	sizes := []string{"GPU_CHECK_STEP_TOKENS=1", "GPU_CHECK_KERNEL_TOKENS=2", "GPU_CHECK_ITERS=1", "EPBENCH_SYSFS=" + t.TempDir()}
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

// The target applies only to real GPUs, so a script replays a real table
// without its marks and with the share that the test wants.
func TestGPUCheckHoldsKernelsToTheTarget(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	table, _ := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0").tableAndRecord(t, small, brief)
	replay := filepath.Join(t.TempDir(), "replay")
	script := "echo '  GPU: GPU-00000000-0000-0000-0000-000000000000'; echo \"$TABLE\" | sed -E \"s/emulated//g; s/[0-9]+% of/$PERCENT% of/\"\n"
	check(t, os.WriteFile(replay, []byte(script), 0o755))
	for percent, code := range map[string]int{"69": 3, "70": 0} {
		c := gpuCheck(t, "GPU_CHECK_KERNEL_TOKENS=4096", "TABLE="+table, "PERCENT="+percent).behind(replay)
		matches(t, c.run(t).wantExit(code).checkSummary(), "reduce kernel .* "+percent+"% of")
	}
}
