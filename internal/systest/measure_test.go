package systest

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

func TestNoLauncherAndNoFlags(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := only(t, alone.measure(t))
	equal(t, "world", r.World, report.World{Ranks: 2, Nodes: 1, Tasks: 1, Launcher: "none", Join: "none"})
	c := r.Config
	equal(t, "the case",
		fmt.Sprintln(r.Mode, c.Tokens, c.Hidden, c.TopK, c.Experts, c.DType, c.Protocol, c.Routing, c.Drop, c.Transport, c.Warmup, c.Iters, c.Sync, c.Verify, c.Cache),
		"e2e 512 4096 2 16 fp8 ll uniform 0 shm 10 100 none ends warm\n")
	checkFigures(t, r)
}

func TestHeadlineUnderEveryMPI(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const headline = "--mode=e2e --tokens=128 --hidden=7168 --topk=8 --experts-per-rank=36"
	libraries := map[string]string{"openmpi": "Open MPI v", "mpich": "MPICH", "openmpi5": "Open MPI v5", "mpich5-abi": "MPICH"}
	for _, m := range testenv.MPIs() {
		parallel(t, m.Name, func(t *testing.T) {
			if m != openMPI {
				testenv.Slow(t)
			}
			flags := headline + " --transport=auto,mpi"
			if testing.Short() || m != openMPI {
				flags += " " + brief
			}
			records := mpirun(t, m, 2).measure(t, flags)
			equal(t, "transports", transportsOf(records), "shm mpi")
			for _, r := range records {
				equal(t, "world", r.World, report.World{Ranks: 2, Nodes: 1, Tasks: 2, Launcher: m.Launcher, Join: "mpi"})
				equal(t, "logical bytes", r.Bytes.Logical, 22_265_856)
				near(t, "off-rank bytes", r.Bytes.OffRank, 22_265_856/2, 0.05)
				matches(t, r.System.Libraries["mpi"].Version, libraries[m.Name])
				checkFigures(t, r)
				for _, rank := range r.Ranks {
					if rank.PeakMemory <= 0 || rank.PeakMemory > 200e6 {
						t.Errorf("rank %d used %d bytes over %s, and may use 200 MB", rank.Rank, rank.PeakMemory, r.Config.Transport)
					}
				}
			}
		})
	}
}

func transportsOf(records []report.Record) string {
	var names []string
	for _, r := range records {
		names = append(names, r.Config.Transport)
	}
	return strings.Join(names, " ")
}

func TestEveryCombination(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, sync := range []string{"none", "barrier"} {
		for _, cache := range []string{"warm", "cold"} {
			for _, verify := range []string{"ends", "each", "off"} {
				if cache == "cold" && sync == "barrier" { // which it implies
					continue
				}
				parallel(t, sync+"-"+cache+"-"+verify, func(t *testing.T) {
					if cache == "cold" || sync == "barrier" && verify != "ends" {
						testenv.Slow(t)
					}
					testCombinations(t, sync, cache, verify)
				})
			}
		}
	}
}

func testCombinations(t *testing.T, sync, cache, verify string) {
	dtypes := []string{"fp8", "fp8-pow2", "bf16"}
	if cache == "cold" {
		// Evicting the cache is slow, so each way of verifying takes one of the dtypes.
		dtypes = []string{map[string]string{"ends": "fp8", "each": "fp8-pow2", "off": "bf16"}[verify]}
	}
	records := mpirun(t, mpich, 2).measure(t, small, "--warmup=1 --iters=2 --mode=dispatch,combine,e2e --transport=shm,mpi",
		"--dtype", strings.Join(dtypes, ","), "--sync", sync, "--cache", cache, "--verify", verify)
	if cache == "cold" || verify == "each" {
		sync = "barrier" // or a peer's untimed work would be timed
	}
	seen := map[[3]string]bool{}
	for _, r := range records {
		seen[[3]string{r.Mode, r.Config.DType, r.Config.Transport}] = true
		equal(t, "sync, cache and verify", [3]string{r.Config.Sync, r.Config.Cache, r.Config.Verify}, [3]string{sync, cache, verify})
		checkFigures(t, r)
	}
	equal(t, "records", len(records), 6*len(dtypes))
	equal(t, "distinct cases", len(seen), 6*len(dtypes))
}

func TestSeveralRanksATask(t *testing.T) {
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		r := only(t, mpirun(t, m, 2).measure(t, brief, "--num-processes=3 --tokens-by-rank=1,2,3,4,5,6 --hidden=200 --experts=7 --topk=7"))
		equal(t, "ranks and tasks", [2]int{r.World.Ranks, r.World.Tasks}, [2]int{6, 2})
		checkFigures(t, r)
	})
}

func TestOneTaskUnderALauncher(t *testing.T) {
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		equal(t, "ranks", only(t, mpirun(t, m, 1).measure(t, small, brief)).World.Ranks, 1)
		equal(t, "ranks", only(t, mpirun(t, m, 1).measure(t, small, brief, "--num-processes=2")).World.Ranks, 2)
	})
}

func TestCasesGetFreshProcesses(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	pids := map[int]bool{}
	for i, r := range alone.measure(t, small, brief, "--dtype=fp8,bf16 --repeat=2") {
		equal(t, "repeat", r.Repeat, i/2)
		for _, rank := range r.Ranks {
			pids[rank.PID] = true
		}
	}
	equal(t, "distinct processes", len(pids), 8)
}

func TestTwoNodes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ hosts, transports string }{
		{"a b", "mpi mpi"},
		{"a a b b", "shm+mpi mpi"},
		{"a b a b", "shm+mpi mpi"},
		{"a b b", "shm+mpi mpi"},
	} {
		t.Run(test.hosts, func(t *testing.T) {
			t.Parallel()
			underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
				if test.hosts != "a a b b" {
					testenv.Slow(t)
				}
				hosts := strings.Fields(test.hosts)
				// Every token picks every expert, so that each count of bytes is exact.
				records := mpirun(t, m, len(hosts)).onHosts(t, hosts...).
					behind("env", "EPBENCH_NIXL_LIB=/nonexistent"). // or auto would take one that is installed
					measure(t, brief, "--tokens=5 --hidden=200 --experts=9 --topk=9 --transport=auto,mpi")
				equal(t, "transports", transportsOf(records), test.transports)
				for _, r := range records {
					equal(t, "nodes", r.World.Nodes, 2)
					equal(t, "between nodes", r.System.BetweenNodes, "mpi")
					for rank, host := range hosts {
						equal(t, "host", r.Ranks[rank].Host, host)
					}
					checkFigures(t, r)
				}
			})
		})
	}
}

func TestTimedStepsAllocateNothing(t *testing.T) {
	t.Parallel()
	inEach(t, eachTransport, func(t *testing.T, s setup) {
		for _, flags := range []string{"--iters=5", "--iters=100", "--iters=20 --sync=barrier"} {
			for _, r := range s.ranks(t, 2).measure(t, small, flags, "--mode=dispatch,combine,e2e") {
				for _, rank := range r.Ranks {
					equal(t, fmt.Sprintf("allocations of rank %d in %s %s", rank.Rank, r.Mode, flags), rank.Allocations, 0)
				}
			}
		}
	})
}

// Where the task is the rank, one process measures every case.
func TestPeakMemoryIsEachCasesOwn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	records := mpirun(t, mpich, 2).measure(t, brief, "--transport=mpi --tokens=1024,1 --verify=off")
	if large, tiny := records[0].Ranks[0].PeakMemory, records[1].Ranks[0].PeakMemory; tiny > large-20<<20 {
		t.Errorf("one token peaked at %d bytes, after %d for 1024", tiny, large)
	}
}
