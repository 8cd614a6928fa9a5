package systest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestNIXLUnderEachLauncher(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, s := range launchersOfNIXL {
		for name, flags := range map[string]string{"memory": "", "tcp": "--nvlink-backend=none"} {
			parallel(t, s.String()+"-"+name, func(t *testing.T) {
				if s.mpi != nil {
					testenv.Slow(t)
				}
				// MPICH shares the setting, and is best left its shared memory.
				c := s.ranks(t, 2).withNIXL(t, "UCX_TLS=sm,self,tcp")
				j := c.run(t, small, brief, flags, "--experts=2 --verify=each").wantExit(0)
				r := only(t, j.records())
				checkFigures(t, r)
				equal(t, "paths", pathsOf(r), "nixl//UCX")
				equal(t, "initiator", r.System.Initiator, "host")
				equal(t, "UCX_TLS", r.System.Settings["UCX_TLS"], map[string]string{"memory": "sm,self,tcp", "tcp": "self,tcp"}[name])
				matches(t, r.System.Libraries["nixl"].Version, `^\d+\.\d+`)
				equal(t, "standard error", j.stderr(), "")
				j.wantNothingLeft()
			})
		}
	}
}

// One rank sends nothing, and no slab is a whole number of writes.
func TestNIXLInEveryMode(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	records := alone.withNIXL(t).measure(t, overNIXL, brief,
		"--num-processes=3 --tokens-by-rank=0,7,50 --hidden=333 --rows-per-write=3 --mode=dispatch,combine,e2e")
	equal(t, "records", len(records), 3)
	for _, r := range records {
		checkFigures(t, r)
		equal(t, "rows_per_write", r.Config.RowsPerWrite, 3)
		for _, rank := range r.Ranks {
			equal(t, "allocations", rank.Allocations, 0)
		}
	}
}

// The kernel's count of bytes says which way the rows went, whatever the record claims.
func TestPathInsideANode(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, c := range []struct {
		flags, setting, paths string
		overNetwork           bool
	}{
		{overNIXL, "", "nixl//UCX", false},
		{overNIXL, "UCX_TLS=tcp", "nixl//UCX", true},
		{overNIXL + " --nvlink-backend=ipc", "UCX_TLS=tcp", "shm//", false},
		{"--nvlink-backend=nixl", "", "nixl//UCX", false},
		{"--nvlink-backend=none", "", "nixl//UCX", true},
		{overNIXL + " --nvlink-backend=none", "UCX_TLS=^rc", "nixl//UCX", true},
	} {
		parallel(t, c.flags+" "+c.setting, func(t *testing.T) {
			r, carried := alone.withNIXL(t, strings.Fields(c.setting)...).measureOnLoopback(t, c.flags, "--tokens=64 --warmup=0 --iters=5")
			equal(t, "paths", pathsOf(r), c.paths)
			rows := r.Bytes.OffRank * float64(r.World.Ranks*r.Config.Iters)
			if c.overNetwork && carried < rows || !c.overNetwork && carried > rows/20 {
				t.Errorf("the network carried %.0f bytes, and the timed rows are %.0f", carried, rows)
			}
		})
	}
}

// Each write has a header, which shows beside rows this short.
func TestRowsPerWriteReachesTheNetwork(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const flags = overNIXL + " --tokens=256 --hidden=8 --warmup=0 --iters=2"
	c := alone.withNIXL(t, "UCX_TLS=tcp")
	_, merged := c.measureOnLoopback(t, flags)
	r, apart := c.measureOnLoopback(t, flags, "--rows-per-write=1")
	checkFigures(t, r)
	if apart < 1.2*merged {
		t.Errorf("the network carried %.0f bytes with a write a row, and %.0f with rows merged", apart, merged)
	}
}

func TestUsersUCXSettingsStand(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// UCX speaks at this level, and none of that may reach the results.
	settings := []string{"UCX_MM_ERROR_HANDLING=n", "UCX_RNDV_THRESH=4096", "UCX_LOG_LEVEL=info", "UCX_NET_DEVICES=lo"}
	r := only(t, alone.withNIXL(t, settings...).measure(t, overNIXL, small, brief))
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		equal(t, name, r.System.Settings[name], value)
	}
}

func TestNIXLHeader(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	parallel(t, "two nodes", func(t *testing.T) {
		header := onTwoNodes(t).run(t, small, brief, "--num-processes=2 --format=table").wantExit(0).stdout()
		matches(t, header, `# inside a node: shm; between nodes: nixl \(UCX\); host-initiated transfers\n`)
		matches(t, header, `# NIXL: one write per peer, metadata through the job, backend UCX: there is no RDMA device`)
		matches(t, header, `# settings: .*UCX_MM_ERROR_HANDLING=y UCX_NET_DEVICES=lo`)
		matches(t, header, ` shm\+nixl .* verified`)
	})
	parallel(t, "one node", func(t *testing.T) {
		header := alone.withNIXL(t).run(t, overNIXL, small, brief, "--nvlink-backend=none --rows-per-write=1 --format=table").wantExit(0).stdout()
		matches(t, header, `# inside a node: nixl \(UCX\) over the network; between nodes: no traffic; host-initiated transfers\n`)
		matches(t, header, `# NIXL: 1 row per write, `)
	})
}

func TestFlagsForNIXLAreNotClaimedWithoutIt(t *testing.T) {
	t.Parallel()
	r := only(t, alone.measure(t, small, brief, "--transport=shm --use-etcd --rows-per-write=1 --nixl-backend=UCX"))
	equal(t, "claims", fmt.Sprint(pathsOf(r), " ", r.Config.UseEtcd, r.Config.RowsPerWrite), "shm// false 0")
	for _, flag := range []string{"--use-etcd", "--rows-per-write", "--nixl-backend"} {
		matches(t, warningsOf(r), flag+" has no effect")
	}
}

func TestWheelIsFoundByPythonPath(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	library, err := filepath.EvalSymlinks(testenv.NIXL(t))
	check(t, err)
	c := alone.withNIXL(t, "env", "-u", "EPBENCH_NIXL_LIB", "PYTHONPATH="+t.TempDir()+":"+filepath.Dir(filepath.Dir(library)))
	equal(t, "library", only(t, c.measure(t, overNIXL, small, brief)).System.Libraries["nixl"].Path, library)
}
