package systest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// withoutNIXL hides any NIXL that the machine has.
const withoutNIXL = "EPBENCH_NIXL_LIB=/nonexistent/libnixl_capi.so"

// standInBuses are the PCI buses of a node's emulated GPUs.
var standInBuses = []int{0x1b, 0x43, 0x52, 0x61, 0x9d, 0xc3, 0xd1, 0xdf}

// onGPUs gives a command eight emulated GPUs and no NIXL, and then the settings.
func (c command) onGPUs(t *testing.T, settings ...string) command {
	t.Helper()
	c.env = slices.Concat(c.env, testenv.FakeGPUEnv(t), []string{withoutNIXL, "EPBENCH_NCCL_LIB="}, settings)
	return c
}

// onTwoGPUs is a lone task with a rank on each.
func onTwoGPUs(t *testing.T, settings ...string) command {
	t.Helper()
	return alone.onGPUs(t, append([]string{"CUDA_VISIBLE_DEVICES=0,1"}, settings...)...)
}

// tableAndRecord measures one case, and returns it both ways.
func (c command) tableAndRecord(t *testing.T, flags ...string) (string, report.Record) {
	t.Helper()
	j := c.run(t, append(flags, "--format=table --output=record.jsonl")...).wantExit(0)
	var r report.Record
	check(t, json.Unmarshal([]byte(readText(j.dir, "record.jsonl")), &r))
	equal(t, "status", r.Status, report.StatusOK)
	return j.stdout(), r
}

// gpuIndexes has a digit for each rank: its GPU's index on the node, which the
// stand-ins put in the UUID.
func gpuIndexes(r report.Record) (digits string) {
	for _, rank := range r.Ranks {
		digits += fmt.Sprintf("%.1s", strings.TrimPrefix(rank.GPU, "GPU-f"))
	}
	return digits
}

// wantGPUs checks each rank's GPU, and that the record owns up to the emulation.
func wantGPUs(t *testing.T, r report.Record, indexes string) {
	t.Helper()
	checkFigures(t, r)
	equal(t, "device", r.Config.Device, "cuda")
	equal(t, "emulated", r.System.Emulated, true)
	matches(t, strings.Join(r.Degraded, "\n"), "emulated")
	if gpuIndexes(r) != indexes {
		t.Fatalf("the ranks have GPUs %q, want %q", gpuIndexes(r), indexes)
	}
	for i, rank := range r.Ranks {
		index, _ := strconv.Atoi(indexes[i : i+1])
		equal(t, "PCI address", rank.GPUInfo.PCIAddress, fmt.Sprintf("0000:%02x:00.0", standInBuses[index]))
	}
}

func saysGPUsAreShared(r report.Record) bool {
	return strings.Contains(strings.Join(r.Degraded, "\n"), "share a GPU")
}

func TestGPUForEachRank(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, test := range []struct {
		name, visible, flags, want string
		shared                     bool
	}{
		{"one", "4", "", "4", false},
		{"in the order visible", "5,2,7", "", "527", false},
		{"fewer ranks", "5,2,7", "--num-processes=2", "52", false},
		{"more ranks", "5,2", "--num-processes=4", "5522", true},
	} {
		parallel(t, test.name, func(t *testing.T) {
			table, r := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES="+test.visible).tableAndRecord(t, small, brief, test.flags)
			wantGPUs(t, r, test.want)
			equal(t, "the mark of a shared GPU", saysGPUsAreShared(r), test.shared)
			matches(t, table, ` verified,emulated,degraded `)
			matches(t, table, `(?s)scatter kernel .* GB/s.*reduce kernel .* GB/s`)
			equal(t, "having both kernels set beside a copy", strings.Count(table, "device-to-device copy") == 2, len(test.want) == 1)
			if len(test.want) > 1 {
				matches(t, table, `inside a node: shm \(CUDA IPC\)`)
			}
		})
	}
}

func TestGPUsUnderMpirun(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		c := mpirun(t, m, 2).onGPUs(t, "CUDA_VISIBLE_DEVICES=6,1,3,4")
		r := only(t, c.measure(t, small, brief))
		equal(t, "joined by", r.World.Join, "mpi")
		wantGPUs(t, r, "6134")

		ownGPU := c.behind(afterShell("export CUDA_VISIBLE_DEVICES=$((7 - " + taskNumber + "))")...)
		r = only(t, ownGPU.measure(t, small, brief, "--transport=mpi"))
		wantGPUs(t, r, "76")
		equal(t, "staged", r.System.Staged, "mpi")

		// The stand-in driver cannot map a hidden GPU.
		r = only(t, ownGPU.measure(t, small, brief))
		equal(t, "the path inside the node", r.System.InsideNode, "nccl")
		matches(t, strings.Join(r.Degraded, "\n"), "CUDA IPC cannot reach GPUs that are hidden")
		matches(t, ownGPU.run(t, small, brief, "--nvlink-backend=ipc").wantExit(1).complaint(), "hidden from this rank")
	})
}

func TestGPUGivesTheCPUsBits(t *testing.T) {
	t.Parallel()
	for _, dtype := range []string{"fp8", "fp8-pow2", "bf16"} {
		parallel(t, dtype, func(t *testing.T) {
			if dtype != "fp8" {
				testenv.Slow(t)
			}
			flags := fmt.Sprint(unevenShape, " ", brief, " --num-processes=3 --dtype=", dtype)
			c := alone.onGPUs(t)
			onCPU, want := c.dump(t, flags, "--device=cpu")
			equal(t, "the first run's device", onCPU.Config.Device, "cpu")
			equal(t, "the first run being emulated", onCPU.System.Emulated, false)
			for _, transport := range []string{"shm", "nccl"} {
				r, got := c.dump(t, flags, "--transport="+transport)
				wantGPUs(t, r, "012")
				equal(t, "the sameness of the dumps over "+transport, slices.EqualFunc(got, want, dump.equals), true)
			}
		})
	}
}
