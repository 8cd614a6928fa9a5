package systest

import (
	"slices"
	"testing"

	"epbench/internal/testenv"
)

func TestAutoTakesNIXLBetweenNodes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		r := only(t, mpirun(t, m, 3).onHosts(t, "a", "a", "b").withNIXL(t).measure(t, small, brief, "--experts=3 --topk=3"))
		equal(t, "paths", pathsOf(r), "shm/nixl/UCX")
		checkFigures(t, r)
	})
}

// brokenNIXLs are the ways in which it fails to start, and what each must say.
var brokenNIXLs = map[string]struct{ setting, cause string }{
	"missing":   {"EPBENCH_NIXL_LIB=/missing/libnixl_capi.so", `/missing/libnixl_capi.so.*set EPBENCH_NIXL_LIB`},
	"too old":   {"EPBENCH_NIXL_LIB=libm.so.6", `too old: it has no nixl_capi_\w+; install it`},
	"no plugin": {"NIXL_PLUGIN_DIR=/missing", `no UCX plugin in /missing; set NIXL_PLUGIN_DIR`},
	"no device": {"UCX_TLS=rc", `UCX backend did not start; check .*UCX_\*`},
}

func TestNamedNIXLFailsClearly(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, broken := range brokenNIXLs {
		parallel(t, name, func(t *testing.T) {
			j := alone.withNIXL(t, broken.setting).run(t, overNIXL, small, brief, noTimeout).wantExit(1)
			matches(t, j.complaint(), broken.cause)
			equal(t, "status", only(t, j.records()).Status, "failed")
			j.wantNothingLeft()
		})
	}
}

func TestAutoMovesOnAndSaysWhy(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, broken := range brokenNIXLs {
		parallel(t, name, func(t *testing.T) {
			// Open MPI is told to use no UCX here, so only NIXL suffers.
			c := mpirun(t, openMPI, 2).onHosts(t, "a", "b").withNIXL(t, broken.setting)
			r := only(t, c.measure(t, small, brief, noTimeout))
			equal(t, "paths", pathsOf(r), "/mpi/")
			matches(t, warningsOf(r), `auto passed over nixl, .*`+broken.cause)
		})
	}
	parallel(t, "on one node only", func(t *testing.T) {
		c := onTwoNodes(t).withEach("EPBENCH_NIXL_LIB", testenv.NIXL(t), "/missing")
		r := only(t, c.measure(t, small, brief, noTimeout))
		equal(t, "paths", pathsOf(r), "/mpi/")
		matches(t, warningsOf(r), `auto passed over nixl, .*rank 1 \(b\): .*/missing`)
		c.run(t, overNIXL, small, brief, noTimeout).wantBlame(1, "/missing")
	})
	parallel(t, "nothing is left to try", func(t *testing.T) {
		j := onTwoNodes(t, "EPBENCH_NIXL_LIB=/missing").run(t, small, brief, "--num-processes=2").wantExit(2)
		matches(t, j.complaint(), `nixl did not start: .*/missing.*mpi needs one rank per task`)
	})
}

// With no plugins, the error shows which one the ranks really asked for.
func TestBackendFollowsTheHardware(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		sysfs                   []string
		flag, backend, evidence string
	}{
		"EFA on a host":      {efaHost, "", "LIBFABRIC", "efa0"},
		"EFA in a container": {slices.Concat(rdmaDevice("mlx5_0", "mlx5_core"), rdmaDevice("rdmap0", "efa")), "", "LIBFABRIC", "rdmap0"},
		"other RDMA":         {rdmaDevice("efa_0", "efa_like"), "", "UCX", "no RDMA device is an EFA: efa_0"},
		"none":               {nil, "", "UCX", "there is no RDMA device"},
		"override":           {nil, "--nixl-backend=LIBFABRIC", "LIBFABRIC", "named by --nixl-backend"},
	} {
		parallel(t, name, func(t *testing.T) {
			j := alone.withNIXL(t, "NIXL_PLUGIN_DIR=/missing").run(t, overNIXL, small, c.flag, "--sysfs="+makeSysfs(t, c.sysfs...))
			matches(t, j.complaint(), "no "+c.backend+" plugin")
			r := only(t, j.records())
			equal(t, "backend", r.System.NIXLBackend, c.backend)
			matches(t, r.System.NIXLEvidence, c.evidence)
		})
	}
}

func TestNodesThatDisagreeOnTheBackend(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	mixed := func(t *testing.T) command {
		return onTwoNodes(t).withEach("EPBENCH_SYSFS", makeSysfs(t), makeSysfs(t, efaHost...))
	}
	for _, flag := range []string{"--transport=auto", overNIXL} {
		parallel(t, flag, func(t *testing.T) {
			j := mixed(t).run(t, small, brief, flag).wantExit(2)
			matches(t, j.complaint(), `a uses UCX \(.*\), and b uses LIBFABRIC \(efa0 .*\); choose one with --nixl-backend`)
			equal(t, "standard output", j.stdout(), "")
		})
	}
	parallel(t, "override", func(t *testing.T) {
		r := only(t, mixed(t).measure(t, small, brief, overNIXL, "--nixl-backend=UCX"))
		equal(t, "paths", pathsOf(r), "/nixl/UCX")
		matches(t, warningsOf(r), `UCX reaches EFA only by TCP.* on b, efa0`)
	})
	parallel(t, "no matter to MPI", func(t *testing.T) { mixed(t).measure(t, small, brief, "--transport=mpi") })
}
