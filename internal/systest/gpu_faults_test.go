package systest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestGrantedGPUsNeverGiveACPURun(t *testing.T) {
	t.Parallel()
	broken := t.TempDir()
	check(t, os.WriteFile(filepath.Join(broken, "libcuda.so.1"), []byte("not a library"), 0o644))
	unset := alone.behind("env", "-u", "CUDA_VISIBLE_DEVICES")
	for name, c := range map[string]command{
		"the driver does not load":  onTwoGPUs(t, "LD_LIBRARY_PATH="+broken),
		"the driver does not start": onTwoGPUs(t, "FAKE_GPU_FAULTS=init"),
		"the driver is too old":     onTwoGPUs(t, "FAKE_GPU_FAULTS=old-driver"),
		"the driver finds none":     onTwoGPUs(t, "FAKE_GPU_FAULTS=no-devices"),
		"only Slurm says so":        unset.onGPUs(t, "FAKE_GPU_FAULTS=no-devices", "SLURM_GPUS_ON_NODE=8"),
		"only the driver says so":   unset.onGPUs(t, "FAKE_GPU_FAULTS=init"),
	} {
		parallel(t, name, func(t *testing.T) {
			c.run(t, small, brief).wantRefusal(`GPUs were granted .*--device=cpu`)
			equal(t, "device", only(t, c.measure(t, small, brief, "--device=cpu")).Config.Device, "cpu")
		})
	}
}

func TestGPUsHiddenOnPurpose(t *testing.T) {
	t.Parallel()
	c := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=")
	equal(t, "device", only(t, c.measure(t, small, brief)).Config.Device, "cpu")
	c.run(t, small, "--device=cuda").wantRefusal(`--device=cuda: .*--device=cpu`)
	mpirun(t, mpich, 2).onGPUs(t).behind(afterShell(`{ [ $PMI_RANK = 0 ] || export CUDA_VISIBLE_DEVICES=; }`)...).
		run(t, small).wantRefusal(`task 1.*other tasks have GPUs.*--device=cpu`)
}

func TestGPURefusals(t *testing.T) {
	t.Parallel()
	onTwoGPUs(t, "FAKE_GPU_MEMORY=1000000").run(t).wantRefusal(`of memory on GPU 0 .*lower --tokens`)
	onTwoGPUs(t).run(t, small, "--transport=nccl --num-processes=3").wantRefusal(`nccl cannot run two ranks on one GPU`)
	onTwoGPUs(t).run(t, small, "--transport=nccl --device=cpu").wantRefusal(`nccl needs --device=cuda`)
}

func TestGPUFailures(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ setting, flags, cause string }{
		// Enough by the estimate, which leaves out the driver's rounding.
		{"FAKE_GPU_MEMORY=1000000", "", `out of device memory.*lower --tokens`},
		{"FAKE_GPU_FAULTS=no-peer-access", "", `no peer access.*--nvlink-backend=none`},
		{"FAKE_GPU_FAULTS=no-ipc", "", `cannot export.*--nvlink-backend=none`},
		{"FAKE_GPU_FAULTS=no-jit", "", `PTX`},
		{"FAKE_GPU_FAULTS=hang", shortTimeout, `stopped responding`},
	} {
		parallel(t, test.setting, func(t *testing.T) {
			if test.flags == shortTimeout {
				testenv.Slow(t)
			}
			j := onTwoGPUs(t, test.setting).run(t, small, brief, noTimeout, test.flags).wantExit(1)
			matches(t, j.complaint(), `^ranks? \d.*`+test.cause)
			r := only(t, j.records())
			equal(t, "status", r.Status, "failed")
			equal(t, "having figures", r.StepMicros != nil, false)
			j.wantNothingLeft()
		})
	}
}

func TestAdviceForNoPeerAccessWorks(t *testing.T) {
	t.Parallel()
	r := only(t, onTwoGPUs(t, "FAKE_GPU_FAULTS=no-peer-access").measure(t, small, brief, "--nvlink-backend=none"))
	wantGPUs(t, r, "01")
	equal(t, "transport", r.Config.Transport, "nccl")
	matches(t, strings.Join(r.Warnings, "\n"), "auto passed over nixl")
}

func TestWrongDataOnAGPU(t *testing.T) {
	t.Parallel()
	r := only(t, onTwoGPUs(t).run(t, small, brief, "--inject=corrupt:1").wantExit(1).records())
	matches(t, r.Status+": "+r.Error, `^wrong: rank 1 `)
}
