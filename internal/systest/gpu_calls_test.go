package systest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/device"
	"epbench/internal/testenv"
)

// driverCalls are counts of the driver calls that cost a step its time.
type driverCalls struct{ launch, graph, sync, copy, flush int }

// callsOfSteps returns the calls that so many more steps add to a run, on each of its two ranks.
func (c command) callsOfSteps(t *testing.T, steps int, flags ...string) driverCalls {
	t.Helper()
	added := map[string]int{}
	// The first run is taken away from the second, and with it the set-up and the checks.
	for run, sign := range []int{-1, 1} {
		dir := t.TempDir()
		counted := c.behind("env", "FAKE_GPU_CALLS="+filepath.Join(dir, "calls"))
		r := only(t, counted.measure(t, strings.Join(flags, " "), noTimeout, fmt.Sprint("--warmup=0 --iters=", (run+1)*steps)))
		equal(t, "ranks", r.World.Ranks, 2)
		for line := range strings.Lines(readText(dir, "calls")) {
			var call string
			var times int
			_, err := fmt.Sscan(line, &call, &times)
			check(t, err)
			added[call] += sign * times
		}
	}
	return driverCalls{added["launch"] / 2, added["graph"] / 2, added["sync"] / 2, added["copy"] / 2, added["flush"] / 2}
}

// decodeStep has the picks of a decode step, in short rows.
const decodeStep = "--tokens=128 --topk=8 --hidden=16 --no-diagnosis"

func TestBuiltinDriverCalls(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const steps = 4
	// These GPUs need a flush after a NIC's writes, and there are none.
	c := onTwoGPUs(t, "FAKE_GPU_FAULTS=unordered-rdma")
	// No preset has more than 16 picks for a token.
	equal(t, "calls on one node", c.callsOfSteps(t, steps, decodeStep, "--topk=16"), driverCalls{launch: 2 * steps, sync: 2 * steps})
	equal(t, "calls of dispatches", c.callsOfSteps(t, steps, decodeStep, "--mode=dispatch --dtype=bf16"),
		driverCalls{launch: 2 * steps, sync: 2 * steps})
	equal(t, "flushes over a network", c.callsOfSteps(t, steps, decodeStep, "--transport=nccl").flush, 2*steps)
}

func TestAnIntegratedGPUNeedsNoStagingCopies(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const steps = 4
	launches := func(faults, protocol string) int {
		c := mpirun(t, mpich, 2).onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1", "FAKE_GPU_FAULTS="+faults)
		return c.callsOfSteps(t, steps, decodeStep, "--transport=mpi --protocol="+protocol).launch / steps
	}
	for _, protocol := range []string{"ll", "ht"} {
		equal(t, "launches saved under "+protocol, launches("", protocol)-launches("integrated", protocol), 4)
	}
}

func TestResidentDriverCalls(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	// The host waits for the GPU only to write a group's numbers before it, and to read its times after it.
	const steps, syncs, copies = device.GroupSteps, 4, 2
	const flags = "--engine=resident --tokens=1 --hidden=16 --experts-per-rank=1"
	c := onTwoGPUs(t, "FAKE_GPU_FAULTS=unordered-rdma")
	equal(t, "calls of a group", c.callsOfSteps(t, steps, flags), driverCalls{launch: 4*steps + 2, sync: syncs, copy: copies})
	equal(t, "calls with a graph", c.callsOfSteps(t, steps, flags, "--graph"), driverCalls{graph: 1, sync: syncs, copy: copies})
	equal(t, "calls with a proxy", c.withNIXL(t).callsOfSteps(t, steps, flags, "--graph --transport=nixl"),
		driverCalls{graph: 1, sync: syncs, copy: copies})
}
