package systest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

const resident = "--engine=resident"

func wantResident(t *testing.T, r report.Record) {
	t.Helper()
	equal(t, "the engine, its clock and the initiator",
		fmt.Sprint(r.Config.Engine, " ", r.System.Engine.Clock, " ", r.System.Initiator), "resident gpu proxy")
	equal(t, "being checked", r.Verified.Checked > 0, true)
	if !r.Config.Graph {
		equal(t, "allocations", r.Ranks[0].Allocations, 0)
	}
}

func TestResidentGivesBuiltinsBits(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for _, flags := range []string{
		unevenShape + " --dtype=fp8",
		unevenShape + " --dtype=bf16 --mask=1 --graph",
		unevenShape + " --dtype=fp8-pow2 --routing=zipf:2 --sync=barrier",
		"--tokens=200 --hidden=64 --topk=7 --dtype=nvfp4 --routing=hot:2",
	} {
		parallel(t, flags, func(t *testing.T) {
			c := alone.onGPUs(t)
			onCPU, want := c.dump(t, strings.TrimSuffix(flags, "--graph"), brief, "--num-processes=3 --device=cpu")
			r, got := c.dump(t, flags, brief, "--num-processes=3", resident)
			wantResident(t, r)
			equal(t, "the sameness of the dumps", slices.EqualFunc(got, want, dump.equals), true)
			for rank := range r.Ranks {
				equal(t, "rows received", r.Ranks[rank].ReceivedRows, onCPU.Ranks[rank].ReceivedRows)
			}
		})
	}
}

func TestResidentInEveryMode(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	// There are more steps than a group holds, and one GPU has two ranks.
	const flags = "--num-processes=3 --experts-per-rank=2 --mode=dispatch,combine,e2e --warmup=3 --iters=31"
	for name, c := range map[string]command{
		"":                     onTwoGPUs(t),
		"--graph --cache=cold": onTwoGPUs(t),
		"--transport=nixl --nvlink-backend=none --sync=barrier --mask=1": onTwoGPUs(t).withNIXL(t),
	} {
		parallel(t, name, func(t *testing.T) {
			for _, r := range c.measure(t, resident, small, flags, name) {
				wantResident(t, r)
				equal(t, "the mark of a shared GPU", saysGPUsAreShared(r), true)
				equal(t, "timed kernels", len(r.Ranks[0].Kernels), 2)
				equal(t, "rank 1 having no timed kernels", r.Ranks[1].Kernels == nil, r.Ranks[1].Masked)
				equal(t, "the mark of rows in host memory", strings.Contains(strings.Join(r.Degraded, "\n"), "stay in pinned"), r.System.Staged != "")
			}
		})
	}
	parallel(t, "control", func(t *testing.T) {
		wantResident(t, only(t, onTwoGPUs(t).measure(t, resident, small, "--mode=control --warmup=0 --rounds=2 --graph")))
	})
}

func TestResidentRefusals(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for flags, cause := range map[string]string{
		"--device=cpu":     `--engine=resident needs --device=cuda`,
		"--protocol=ht":    `--engine=resident does not support --protocol=ht`,
		"--mode=pairs":     `--engine=resident does not support this mode`,
		"--transport=nccl": `--transport=nccl cannot serve an engine whose kernels wait`,
	} {
		onTwoGPUs(t).run(t, resident, small, flags).wantRefusal(cause)
	}
}

func TestResidentFaults(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const flags = resident + " " + small + " " + brief + " --num-processes=3 --experts-per-rank=2"
	for way, c := range map[string]command{"--transport=shm": alone.onGPUs(t), "--transport=nixl": alone.onGPUs(t).withNIXL(t)} {
		parallel(t, "kill "+way, func(t *testing.T) {
			j := c.run(t, flags, way, noTimeout, "--inject=kill:1")
			j.wantBlame(1, "SIGKILL")
			j.wantNothingLeft()
		})
		parallel(t, "hang "+way, func(t *testing.T) {
			c.run(t, flags, way, "--timeout=5 --inject=hang:1").wantBlame(1, "stopped responding")
		})
	}
	parallel(t, "delay", func(t *testing.T) {
		for _, r := range alone.onGPUs(t).measure(t, flags, "--graph --mode=dispatch,combine --inject=delay:2:50ms") {
			equal(t, "the delay being inside the clock", r.Ranks[2].P50Micros >= 50_000, true)
		}
	})
	parallel(t, "progress within a group", func(t *testing.T) {
		alone.onGPUs(t).measure(t, flags, shortTimeout, "--iters=25 --inject=delay:1:100ms")
	})
	parallel(t, "corrupt", func(t *testing.T) {
		r := only(t, alone.onGPUs(t).run(t, flags, "--mode=combine --inject=corrupt:1").wantExit(1).records())
		matches(t, r.Status+": "+r.Error, `^wrong: rank 1 `)
	})
	parallel(t, "one GPU hangs", func(t *testing.T) {
		c := mpirun(t, mpich, 2).onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1").withEach("FAKE_GPU_FAULTS", "", "hang")
		c.run(t, resident, small, shortTimeout).wantBlame(1, "stopped responding")
	})
}

func TestSrunResident(t *testing.T) {
	t.Parallel()
	c := srun(t, "", "-N2 --gpus-per-node=8", "EPBENCH_NIXL_LIB="+testenv.NIXL(t))
	r := only(t, c.measure(t, resident, "--experts-per-rank=2"))
	wantTwoNodes(t, r, 8)
	wantResident(t, r)
	equal(t, "the paths", r.System.InsideNode+" "+r.System.BetweenNodes, "shm nixl")
}

func TestRigCarriesTheResidentEngine(t *testing.T) {
	c := inGuests(testenv.RoCERig(t).Each(allGuests)).behind("env").behind(testenv.FakeGPUEnv(t)...)
	r := only(t, c.measure(t, forGuests, resident, "--experts-per-rank=1 --tokens=4 --require=rdma"))
	wantResident(t, r)
	equal(t, "the transport", r.System.BetweenNodes, "verbs")
}
