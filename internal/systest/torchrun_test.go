package systest

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// torchrun names its interpreter, since the script's own first line may hold a relative path.
func torchrun(t *testing.T, flags string) []string {
	t.Helper()
	return append([]string{testenv.Python(t), testenv.Built(t, "torch/bin/torchrun")}, strings.Fields(flags+" --no-python")...)
}

func TestTorchrunStartsOneRankInEachProcess(t *testing.T) {
	t.Parallel()
	c := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2,3").behind(torchrun(t, "--standalone --nproc-per-node=2")...)
	// torchrun looks up its host's name.
	c = c.within(unshare(t, "--uts", "hostname localhost")...).within(testenv.PrivateNetwork()...)
	r := only(t, c.measure(t, small, brief))
	wantGPUs(t, r, "01")
	equal(t, "the job", fmt.Sprint(r.World.Launcher, " ", r.World.Tasks, " over ", r.World.Join), "torchrun 2 over tcp")
}

func TestFailureUnderTorchrunSaysHowToRunItAgain(t *testing.T) {
	t.Parallel()
	c := command{env: []string{"TORCHELASTIC_RUN_ID=none", "RANK=0", "WORLD_SIZE=1"}}
	r := only(t, c.run(t, small, brief, "--device=cpu --inject=kill:0").wantExit(1).records())
	matches(t, r.Rerun, `^torchrun --standalone --nproc-per-node=1 --no-python \S*epbench `)
}

func TestTorchrunUnderSrun(t *testing.T) {
	t.Parallel()
	// The first node is told to find itself on loopback, and the second must still reach it.
	const static = `export PET_NODE_RANK=$SLURM_NODEID PET_MASTER_ADDR=$([ $SLURM_NODEID = 0 ] && echo localhost || echo n1)`
	for name, rendezvous := range map[string]struct{ shell, flags string }{
		"static": {static, ""},
		"c10d":   {"true", "--rdzv-backend=c10d --rdzv-endpoint=n1"},
	} {
		parallel(t, name, func(t *testing.T) {
			c := srun(t, "MpiDefault=pmix", "-N2 --gpus-per-node=4").behind(onOneCPU(t)...).behind(afterShell(rendezvous.shell)...)
			r := only(t, c.behind(torchrun(t, "--nnodes=2 --nproc-per-node=2 "+rendezvous.flags)...).measure(t))
			wantTwoNodes(t, r, 2)
			equal(t, "launcher", r.World.Launcher, "torchrun")
			matches(t, strings.Join(r.Degraded, "\n"), `--cpus-per-task=2\b`)
		})
	}
}
