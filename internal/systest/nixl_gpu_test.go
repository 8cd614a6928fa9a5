package systest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// nixlOnGPUs is the real wheel on two emulated GPUs, with a driver and no CUDA runtime.
func nixlOnGPUs(t *testing.T, settings ...string) command {
	t.Helper()
	testenv.Slow(t)
	return onTwoGPUs(t).withNIXL(t, settings...)
}

// skipIfCUDARuntime is for the tests of what UCX does without it.
func skipIfCUDARuntime(t *testing.T) {
	t.Helper()
	// The loader complains of a preload that it cannot find.
	preload := exec.Command("true")
	preload.Env = append(os.Environ(), "LD_PRELOAD=libcudart.so.12")
	if complaint, _ := preload.CombinedOutput(); len(complaint) == 0 {
		t.Skip("this machine has CUDA's runtime")
	}
}

// idleNIC is a sysfs with an active port whose counters never move.
func idleNIC(t *testing.T) string {
	const counters = "class/infiniband/mlx5_0/ports/1/counters/"
	return makeSysfs(t, append(rdmaDevice("mlx5_0", "mlx5_core"), counters+"port_xmit_data=0", counters+"port_rcv_data=0")...)
}

// withIdleNIC leaves epbench no reason to doubt that port, though UCX finds only loopback's TCP.
func (c command) withIdleNIC(t *testing.T) command {
	t.Helper()
	const devices = `mount -t tmpfs none "$TMPDIR" && mkdir "$TMPDIR/infiniband" "$TMPDIR/shm" && touch "$TMPDIR/infiniband/uverbs0" && ` +
		`for file in null zero urandom; do touch "$TMPDIR/$file" && mount --bind /dev/$file "$TMPDIR/$file"; done && mount --rbind "$TMPDIR" /dev`
	c = c.within(unshare(t, "--mount", devices)...).within(unshare(t, "--net", raiseLo)...)
	return c.behind("env", "-u", "UCX_NET_DEVICES", "EPBENCH_SYSFS="+idleNIC(t))
}

// The host cannot touch the stand-in's device memory, so only the driver's own copies can have moved these rows.
func TestNIXLMovesDeviceMemory(t *testing.T) {
	t.Parallel()
	r := only(t, nixlOnGPUs(t).measure(t, small, brief, overNIXL))
	wantGPUs(t, r, "01")
	equal(t, "staged", r.System.Staged, "")
	equal(t, "having checked rows that crossed", r.Verified.Checked > 0 && r.Bytes.OffRank > 0, true)
}

func TestNeedlessStagingIsDegraded(t *testing.T) {
	t.Parallel()
	skipIfCUDARuntime(t)
	r := only(t, nixlOnGPUs(t, "UCX_MEMTYPE_CACHE=y").measure(t, small, brief, overNIXL))
	matches(t, r.System.WhyStaged, "a trial on device memory failed: .*NIXL refused it")
	matches(t, strings.Join(r.Degraded, "\n"), "nixl is staged through host memory, although the hardware has GPUDirect")
}

func TestDoctorGivesNIXLGPUMemory(t *testing.T) {
	t.Parallel()
	skipIfCUDARuntime(t)
	n := only(t, nixlOnGPUs(t).examine(t, asFound))
	equal(t, "NIXL taking GPU memory", shown(n.NIXLTakesGPU), "true")
	matches(t, findingsOf(n), `info ucx-module: UCX's libucm_cuda does not load \(libcudart.so.12: cannot open`)

	n = only(t, nixlOnGPUs(t, "UCX_MEMTYPE_CACHE=y").examine(t, asFound))
	equal(t, "NIXL taking GPU memory with UCX's cache on", shown(n.NIXLTakesGPU), "false")
	matches(t, findingsOf(n), `warning nixl: NIXL would be staged through the host: register`)
}

// Over TCP, UCX can move device memory only by emulating the put.
func TestEmulatedPutIsNotGPUDirect(t *testing.T) {
	t.Parallel()
	const loopback = overNIXL + " --nvlink-backend=none"
	parallel(t, "forbidden", func(t *testing.T) {
		r := only(t, nixlOnGPUs(t).withIdleNIC(t).measure(t, small, brief, loopback))
		equal(t, "staged and gpudirect", r.System.Staged+"/"+r.System.GPUDirect, "nixl/")
		matches(t, r.System.WhyStaged, "a trial on device memory failed")
	})
	parallel(t, "allowed by the user", func(t *testing.T) {
		r := only(t, nixlOnGPUs(t, "UCX_PROTO_EMULATION_ENABLE=y").withIdleNIC(t).measure(t, small, brief, loopback))
		equal(t, "staged and gpudirect", r.System.Staged+"/"+r.System.GPUDirect, "/")
		matches(t, warningsOf(r), "GPUDirect is offered, but not confirmed: UCX_PROTO_EMULATION_ENABLE=y")
	})
}

func TestRequireAppliesToLoopback(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const flags = overNIXL + " --nvlink-backend=none --require=rdma"
	for sysfs, want := range map[string]string{t.TempDir(): "has no active RDMA port", idleNIC(t): "are up and carried nothing"} {
		r := only(t, alone.withNIXL(t).run(t, small, brief, flags, "--sysfs="+sysfs).wantExit(1).records())
		equal(t, "status", r.Status, report.StatusFailed)
		matches(t, r.Error, "--require=rdma: .*"+want)
	}
}

// Only the trial's counters can tell that NIXL takes TCP here. Verbs cannot open the NIC, so NIXL is still the best there is.
func TestAutoLooksPastNIXLThatLeavesTheNICsIdle(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	r := only(t, alone.withNIXL(t).withIdleNIC(t).measure(t, small, brief, "--nvlink-backend=none"))
	equal(t, "paths", pathsOf(r), "nixl//UCX")
	matches(t, warningsOf(r), "(?s)auto passed over verbs.*did not go by RDMA")
}

func TestLibfabricRefusesElastic(t *testing.T) {
	t.Parallel()
	alone.withNIXL(t).run(t, small, overNIXL, elastic, "--plan=[[0,1]] --sysfs="+makeSysfs(t, efaHost...)).wantRefusal("--mode=elastic on NIXL's LIBFABRIC")
}

func TestSlingshotIsNotLeftToUCX(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	r := only(t, onTwoNodes(t).measure(t, small, brief, "--sysfs="+makeSysfs(t, "class/cxi/cxi0/")))
	equal(t, "paths", pathsOf(r), "/mpi/")
	matches(t, warningsOf(r), "auto passed over nixl, .*Slingshot")
}

func TestUnusedNVLinkBetweenNodesIsNamed(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	c := mpirun(t, mpich, 2).onHosts(t, "a", "b").onGPUs(t, "CUDA_VISIBLE_DEVICES=0")
	records := c.withEach("FAKE_NVLINK_CLIQUE", "7", "7").measure(t, small, brief, "--transport=mpi,nccl")
	equal(t, "the domain", records[0].Ranks[1].GPUInfo.NVLinkDomain, strings.Repeat("ab", 16)+".7")
	matches(t, warningsOf(records[0]), "a and b share an NVLink domain, which mpi does not use")
	equal(t, "a warning over NCCL", strings.Contains(warningsOf(records[1]), "NVLink"), false)
	for _, cliques := range [][]string{{"7", "8"}, {"0", "0"}} {
		r := only(t, c.withEach("FAKE_NVLINK_CLIQUE", cliques...).measure(t, small, brief, "--transport=mpi"))
		equal(t, "a warning for cliques "+strings.Join(cliques, " and "), strings.Contains(warningsOf(r), "NVLink"), false)
	}
}
