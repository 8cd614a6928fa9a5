package systest

import (
	"os"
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
	sizes := []string{"GPU_CHECK_STEP_TOKENS=1", "GPU_CHECK_KERNEL_TOKENS=2", "GPU_CHECK_ITERS=1"}
	c := onTwoGPUs(t, append(sizes, settings...)...).behind(script("gpu-check.sh"))
	c.deadline = 4 * patience
	return c
}

func (j *job) checkSummary() string {
	_, summary, _ := strings.Cut(j.stdout(), "== summary\n")
	return summary
}

const withoutNCCL = "EPBENCH_NCCL_LIB=/nonexistent/libnccl.so.2"

func TestGPUCheckPasses(t *testing.T) {
	t.Parallel()
	j := gpuCheck(t, "EPBENCH_NIXL_LIB="+testenv.NIXL(t), "UCX_NET_DEVICES=lo", "EPBENCH_FORMAT=json").run(t).wantExit(0)
	for _, line := range []string{
		"ok +shm, 1 ranks: steps", "ok +shm, 4 ranks: control plane", "ok +nccl, 2 ranks: steps",
		"skipped +nccl, 4 ranks", "STAGED +nixl, 4 ranks: control plane: .*emulated GPU", "skipped +the kernels' target",
	} {
		matches(t, j.checkSummary(), "(?m)^"+line)
	}
	matches(t, j.stdout(), `(?s)== kernels at 2 tokens.*scatter kernel .*copy.*reduce kernel .*copy`)
}

func TestGPUCheckFails(t *testing.T) {
	t.Parallel()
	summary := gpuCheck(t, withoutNCCL, "FAKE_GPU_FAULTS=no-peer-access").run(t).wantExit(1).checkSummary()
	for _, line := range []string{"ok +shm, 1 ranks: steps", "FAILED +shm, 2 ranks: steps", "skipped +nixl: .*nonexistent", "skipped +nccl: .*nonexistent"} {
		matches(t, summary, "(?m)^"+line)
	}
	matches(t, gpuCheck(t, "CUDA_VISIBLE_DEVICES=").run(t).wantExit(1).stderr(), "sees no GPU")
}

// The target applies only to real GPUs, so a script replays a real table
// without its marks and with the share that the test wants.
func TestGPUCheckHoldsKernelsToTheTarget(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	table, _ := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0").tableAndRecord(t, small, brief)
	replay := filepath.Join(t.TempDir(), "replay")
	script := "echo '  GPU: one'; echo \"$TABLE\" | sed -E \"s/emulated//g; s/[0-9]+% of/$PERCENT% of/\"\n"
	check(t, os.WriteFile(replay, []byte(script), 0o755))
	for percent, code := range map[string]int{"69": 3, "70": 0} {
		c := gpuCheck(t, "GPU_CHECK_KERNEL_TOKENS=4096", "TABLE="+table, "PERCENT="+percent).behind(replay)
		matches(t, c.run(t).wantExit(code).checkSummary(), "reduce kernel .* "+percent+"% of")
	}
}
