package systest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// srun starts a step on a two-node Slurm of its own, with emulated GPUs. The
// case is shrunk through the environment, to leave the command line as users type it.
func srun(t *testing.T, conf, flags string, settings ...string) command {
	t.Helper()
	testenv.Slow(t)
	c := command{
		prefix:   append(testenv.SlurmArgv(t, conf), strings.Fields("env -u CUDA_VISIBLE_DEVICES srun "+flags)...),
		env:      []string{"EPBENCH_TOKENS=4", "EPBENCH_HIDDEN=200", "EPBENCH_WARMUP=0", "EPBENCH_ITERS=2"},
		deadline: 3 * patience,
	}
	return c.onGPUs(t, settings...)
}

// wantTwoNodes checks for a rank on each of this many GPUs of each node.
func wantTwoNodes(t *testing.T, r report.Record, gpusPerNode int) {
	t.Helper()
	wantGPUs(t, r, strings.Repeat("01234567"[:gpusPerNode], 2))
	distinct := map[string]bool{}
	for i, rank := range r.Ranks {
		distinct[rank.GPU] = true
		equal(t, "host", rank.Host, fmt.Sprint("n", 1+i/gpusPerNode))
	}
	equal(t, "distinct GPUs", len(distinct), 2*gpusPerNode)
	equal(t, "the mark of a shared GPU", saysGPUsAreShared(r), false)
	equal(t, "having traffic between nodes", r.Bytes.OffNode > 0, true)
	equal(t, "having a job number", r.World.SlurmJob != "", true)
}

// Its cases take turns, since each has sixteen ranks.
func TestSrunGivesARankToEachGPU(t *testing.T) {
	t.Parallel()
	const overTCP, ipc = `TCP \(the launcher offers no MPI\)`, `shm \(CUDA IPC\)`
	const mpiUnused = `TCP \(MPI is not started unless a case needs it\)`
	withNIXL := "EPBENCH_NIXL_LIB=" + testenv.NIXL(t)
	for _, test := range []struct {
		name, conf, flags, nixl string
		tasks                   int
		joined, inside, between string
	}{
		{"stock", "MpiDefault=none", "--gpus-per-node=8", withNIXL, 2, overTCP, ipc, "nixl"},
		{"pmix", "MpiDefault=pmix", "--gpus-per-node=8", withoutNIXL, 2, mpiUnused, ipc, "nccl"},
		{"tasks that see every GPU", "", "--gpus-per-node=8 --ntasks-per-node=8", withoutNIXL, 16, overTCP, ipc, "nccl"},
		{"tasks that see one GPU", "", "--ntasks-per-node=8 --gpus-per-task=1", withoutNIXL, 16, overTCP, "nccl over the network", "nccl"},
		{"the same with MPI and NIXL", "MpiDefault=pmix", "--ntasks-per-node=8 --gpus-per-task=1", withNIXL, 16, mpiUnused, `nixl \(UCX\) over the network`, "nixl"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := srun(t, test.conf, "-N2 "+test.flags, test.nixl)
			if runtime.NumCPU() >= 16 { // this Slurm does not confine its tasks
				c = c.behind(onOneCPU(t)...)
			}
			table, r := c.tableAndRecord(t, "--mode=e2e")
			wantTwoNodes(t, r, 8)
			matches(t, table, fmt.Sprintf(`(?m)^# 16 ranks in %d tasks on 2 nodes, launcher slurm, joined over %s$`, test.tasks, test.joined))
			matches(t, table, "inside a node: "+test.inside+"; between nodes: "+test.between)
			equal(t, "the mark of hidden GPUs", strings.Contains(table, "# degraded: CUDA IPC cannot reach"), test.inside != ipc)
			matches(t, table, `\A(#.*\n){0,11} +e2e .* verified,emulated,degraded `) // within the first 12 lines
			matches(t, table, fmt.Sprintf(`# degraded: ranks outnumber cores .*--cpus-per-task=(%d|%d) `, 16/test.tasks, 32/test.tasks))
			if test.between == "nixl" {
				equal(t, "staged", r.System.Staged, "nixl")
				matches(t, table, "nixl is staged through pinned host memory: n1 has no active RDMA port")
			} else {
				equal(t, "staged", r.System.Staged, "")
				matches(t, table, "# warning: auto passed over nixl")
			}
		})
	}
}

func TestSrunWithMPIBetweenNodes(t *testing.T) {
	t.Parallel()
	openMPI.Tool(t, "mpirun")
	table, r := srun(t, "", "-N2 --mpi=pmix --ntasks-per-node=2 --gpus-per-node=2").tableAndRecord(t, "--transport=mpi --nvlink-backend=ipc")
	wantTwoNodes(t, r, 2)
	equal(t, "transport", r.Config.Transport, "shm+mpi")
	matches(t, table, "mpi is staged through pinned host memory")
}

func TestSrunStartsMPIWhenAutoNeedsIt(t *testing.T) {
	t.Parallel()
	for plugin, m := range map[string]testenv.MPI{"pmix": openMPI, "pmi2": mpich} {
		parallel(t, plugin, func(t *testing.T) {
			m.Tool(t, "mpirun")
			r := only(t, srun(t, "", "-N2 --gpus-per-node=1 --mpi="+plugin, withoutNCCL).measure(t))
			wantTwoNodes(t, r, 1)
			equal(t, "transport", r.Config.Transport, "mpi")
			equal(t, "joined by", r.World.Join, "mpi")
		})
	}
}

// Open MPI aborts in MPI_Init when told to use a component that it does not have.
func TestSrunWithAnMPIThatCannotStart(t *testing.T) {
	t.Parallel()
	openMPI.Tool(t, "mpirun")
	const step, broken = "-N2 --mpi=pmix --gpus-per-node=1", "OMPI_MCA_pml=missing"
	parallel(t, "not needed", func(t *testing.T) {
		r := only(t, srun(t, "", step, broken).measure(t))
		wantTwoNodes(t, r, 1)
		matches(t, r.World.WhyNoMPI, "MPI is not started")
	})
	parallel(t, "needed", func(t *testing.T) {
		j := srun(t, "", step, broken, withoutNCCL).run(t, noTimeout)
		equal(t, "having failed", j.exitCode() != 0, true)
		matches(t, j.stderr(), "epbench: starting MPI, since the mpi transport")
		// Slurm cancels the step as soon as one task aborts, and may drop Open MPI's later messages.
		matches(t, j.stderr(), `Component: +missing`)
	})
}

// Started under the first case's variable, MPI would keep it for the second.
func TestSrunStartsNoMPIUnderARefusedCasesVariables(t *testing.T) {
	t.Parallel()
	openMPI.Tool(t, "mpirun")
	words, _ := sweepOf(t, "matrix: [{env.OMPI_MCA_pml: missing}, {tokens: 5}]")
	records := srun(t, "", "-N2 --mpi=pmix --gpus-per-node=1", withoutNCCL).run(t, words).wantExit(1).records()
	if len(records) != 2 {
		t.Fatalf("got %d records, want 2", len(records))
	}
	matches(t, records[0].Error, "started before OMPI_MCA_pml could be changed")
	equal(t, "the second case", records[1].Status, report.StatusOK)
}

func TestSrunJoinsOverMPIWhereTCPFails(t *testing.T) {
	t.Parallel()
	mpich.Tool(t, "mpirun")
	j := srun(t, "", "-N2 --mpi=pmi2 --gpus-per-node=2").behind("env", "SLURM_STEP_NODELIST=unknown[1-2]").run(t, "--join-timeout=1s").wantExit(0)
	r := only(t, j.records())
	wantTwoNodes(t, r, 2)
	equal(t, "joined by", r.World.Join, "mpi")
	matches(t, j.stderr(), "epbench: warning: joining over MPI, since TCP failed: .*task 1 .*did not join")
}

// The GPUs hang in the first step, so the warning cannot have come with a result.
func TestSrunWarnsOfOneCPUBeforeMeasuring(t *testing.T) {
	t.Parallel()
	j := srun(t, "", "-N1 --gpus-per-node=2", "FAKE_GPU_FAULTS=hang").behind(onOneCPU(t)...).start(t, noTimeout)
	j.until("the warning", func() bool {
		return strings.Contains(j.stderr(), "epbench: warning: ranks outnumber cores on n1: 2 ranks share 1 CPU; ask srun for --cpus-per-task")
	})
}

func TestSrunWithNoDriver(t *testing.T) {
	t.Parallel()
	srun(t, "", "-N2 --gpus-per-node=8", "FAKE_GPU_FAULTS=init").run(t).wantRefusal(`GPUs were granted .*--device=cpu`)
}

func TestSrunBlamesNoNetworkForPeerAccess(t *testing.T) {
	t.Parallel()
	j := srun(t, "", "-N2 --gpus-per-node=2", "FAKE_GPU_FAULTS=no-peer-access").run(t, noTimeout).wantExit(1)
	matches(t, j.complaint(), `^ranks? [^:]*: connect over shm: .*no peer access.*--nvlink-backend=none`)
}

func TestSrunDoctor(t *testing.T) {
	t.Parallel()
	nodes := srun(t, "", "-N2 --ntasks-per-node=2 --gpus-per-task=1").run(t, "doctor --format=json").doctorsNodes()
	equal(t, "nodes and their GPUs", nodes, "n1:2 n2:2")
}

// With --mpi=none, Slurm leaves the other tasks running, so ending them is up to epbench.
func TestSrunEndsWhenOneIsKilled(t *testing.T) {
	t.Parallel()
	const step = "-N2 --mpi=none --gpus-per-node=2"
	parallel(t, "rank", func(t *testing.T) {
		srun(t, "", step).run(t, noTimeout, "--inject=kill:3").wantBlame(3, "SIGKILL")
	})
	for task := range 2 {
		parallel(t, fmt.Sprint("task", task), func(t *testing.T) {
			j := srun(t, "", step).start(t, noTimeout, "--transport=nccl --warmup=10000000")
			j.untilRanks(4)
			j.signalTask(task, syscall.SIGKILL)
			j.wantLauncherToEndIt()
			matches(t, j.complaint(), fmt.Sprintf(`\bn%d\b`, task+1))
		})
	}
}

func TestSrunNodeNeverArrives(t *testing.T) {
	t.Parallel()
	j := srun(t, "", "-N2 --gpus-per-node=1").behind(afterShell(`{ [ $SLURM_NODEID = 0 ] || exit 0; }`)...).run(t, shortTimeout)
	matches(t, j.wantExit(1).complaint(), `task 1 \(n2\) did not join task 0 at n1:\d+`)
}

func TestSrunFirstNodeNeverArrives(t *testing.T) {
	t.Parallel()
	j := srun(t, "", "-N2 --ntasks-per-node=2 --gpus-per-node=2").behind(afterShell(`{ [ $SLURM_NODEID = 1 ] || exit 0; }`)...).run(t, shortTimeout)
	matches(t, j.wantExit(1).complaint(), `task 2 \(n2\) did not find task 0 at .* of n1`)
}

func TestSrunJobsShareNodes(t *testing.T) {
	t.Parallel()
	c := srun(t, "", "-N2 --gpus-per-node=1")
	const twice = `EPBENCH_SEED=1 "$@" >1.json & EPBENCH_SEED=2 "$@" >2.json && wait $! && cat 1.json 2.json`
	// The second tasks wait until all four are up, so that both first tasks listen at once.
	const together = `touch up$EPBENCH_SEED.$SLURM_PROCID; while [ $SLURM_PROCID = 1 ] && [ $(ls up* | wc -l) -lt 4 ]; do sleep 0.1; done`
	c.prefix = slices.Insert(c.prefix, slices.Index(c.prefix, "srun"), "sh", "-c", twice, "sh")
	records := c.behind(afterShell(together)...).measure(t)
	equal(t, "records", len(records), 2)
	for i, r := range records {
		equal(t, "seed", r.Config.Seed, uint64(i+1))
		equal(t, "ranks", r.World.Ranks, 2)
	}
}
