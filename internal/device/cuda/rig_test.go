package cuda

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/device"
	"epbench/internal/testenv"
)

const childVariable = "CUDA_TEST_CHILD"

// rerun runs one test in a new process, since a driver is loaded and reads its
// settings only once.
func rerun(t *testing.T, name string, env ...string) {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
	args := []string{"-test.v", "-test.timeout=5m", "-test.run=" + pattern}
	for _, inherited := range []string{"test.short", "test.gocoverdir"} {
		args = append(args, "-"+inherited+"="+flag.Lookup(inherited).Value.String())
	}
	child := exec.CommandContext(t.Context(), os.Args[0], args...)
	child.Env = slices.Concat(os.Environ(), []string{childVariable + "=1"}, env)
	output, err := child.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+name+" ")) {
		t.Fatalf("in a child process: %v\n%s", err, output)
	}
}

// emulate runs test as a subtest on the stand-in driver.
func emulate(t *testing.T, name string, test func(*testing.T), env ...string) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		if os.Getenv(childVariable) != "" {
			test(t)
			return
		}
		rerun(t, t.Name(), append(testenv.FakeGPUEnv(t), env...)...)
	})
}

var must = testenv.Must

var expectError = testenv.ExpectError

// open opens the last visible GPU, so that nothing works by assuming the first.
func open(t testing.TB) *Device {
	t.Helper()
	gpus, err := List()
	must(t, err)
	return openGPU(t, gpus[len(gpus)-1])
}

func openGPU(t testing.TB, gpu GPU) *Device {
	t.Helper()
	d, err := Open(gpu.UUID)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func alloc(t testing.TB, d *Device, size int64, place device.Placement) *device.Region {
	t.Helper()
	region, err := d.Alloc(size, place)
	must(t, err)
	t.Cleanup(func() { must(t, region.Free()) })
	return region
}

func upload(t testing.TB, d *Device, data []byte, place device.Placement) *device.Region {
	t.Helper()
	region := alloc(t, d, int64(len(data)), place)
	must(t, d.Write(region.Addr(), data))
	return region
}

func download(t testing.TB, d *Device, from device.Ptr, size int64) []byte {
	t.Helper()
	data := make([]byte, size)
	must(t, d.Read(data, from))
	return data
}

func expectBytes(t *testing.T, d *Device, at device.Ptr, want []byte) {
	t.Helper()
	for i, got := range download(t, d, at, int64(len(want))) {
		if got != want[i] {
			t.Fatalf("byte %d of %d is %#x, want %#x", i, len(want), got, want[i])
		}
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// newStep returns the two launches of a step that stays on one GPU.
func newStep(t testing.TB, d *Device, tokens, hidden, fanout int) (*device.Scatter, *device.Reduce) {
	t.Helper()
	layout := device.NewLayout(device.FP8, hidden)
	rows := func(stride int64) []device.Ptr {
		slab := alloc(t, d, int64(tokens*fanout)*stride, device.Private)
		var addresses []device.Ptr
		for _, place := range rand.Perm(tokens * fanout) {
			addresses = append(addresses, slab.Addr().Add(int64(place)*stride))
		}
		return addresses
	}
	wide := func() device.Ptr { return alloc(t, d, int64(tokens)*layout.WideStride, device.Private).Addr() }
	weights := upload(t, d, device.AsBytes(slices.Repeat([]float32{1}, tokens*fanout)), device.Private)
	return &device.Scatter{Layout: layout, Tokens: wide(), Fanout: fanout, Rows: rows(layout.PackedStride)},
		&device.Reduce{Layout: layout, Fanout: fanout, Rows: rows(layout.WideStride), Weights: weights.Addr(), Out: wide()}
}
