// Package devicetest is the conformance suite that every device must pass.
//
// It assumes what callers do: the host reaches a device's memory only through
// Write and Read. Its shapes are small enough for an emulator, and its oracle
// is written for plainness and shares no code or tricks with any kernel.
package devicetest

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"epbench/internal/device"
)

// Run tests the devices that open returns. Each subtest opens one, on a locked
// thread, and closes it.
func Run(t *testing.T, open func(t *testing.T) device.Device) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*rig)
	}{
		{"Alloc", testAlloc},
		{"Import", testImport},
		{"Copy", testCopy},
		{"CopiesWithKernels", testCopiesWithKernels},
		{"EmptyLaunches", testEmptyLaunches},
		{"LaunchOrder", testLaunchOrder},
		{"ScatterKnownAnswers", testScatterKnownAnswers},
		{"ScatterEveryValue", testScatterEveryValue},
		{"ScatterRoundsTwice", testScatterRoundsTwice},
		{"ScatterShapes", testScatterShapes},
		{"ReduceKnownAnswers", testReduceKnownAnswers},
		{"ReduceEveryValue", testReduceEveryValue},
		{"ReduceShapes", testReduceShapes},
	} {
		t.Run(test.name, func(t *testing.T) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			r := &rig{t: t, device: open(t), random: rand.New(rand.NewPCG(1, 2))}
			defer r.close()
			test.run(r)
		})
	}
}

// A rig is a device under test. Its helpers end the test on any error.
type rig struct {
	t       *testing.T
	device  device.Device
	random  *rand.Rand
	regions []*device.Region
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) alloc(size int64, place device.Placement) *device.Region {
	r.t.Helper()
	region, err := r.device.Alloc(size, place)
	r.must(err)
	r.regions = append(r.regions, region)
	return region
}

func (r *rig) upload(data []byte, place device.Placement) *device.Region {
	r.t.Helper()
	region := r.alloc(int64(len(data)), place)
	r.must(r.device.Write(region.Addr(), data))
	return region
}

func (r *rig) download(region *device.Region) []byte {
	r.t.Helper()
	data := make([]byte, region.Size())
	r.must(r.device.Read(data, region.Addr()))
	return data
}

func (r *rig) randomBytes(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(r.random.Uint32())
	}
	return data
}

// expectBytes names the first byte that differs.
func (r *rig) expectBytes(what string, got, want []byte) {
	r.t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	for i := range want {
		if got[i] != want[i] {
			end := min(i+8, len(want))
			r.t.Fatalf("%s: from byte %d, got % x, want % x", what, i, got[i:end], want[i:end])
		}
	}
}

// freeAll goes backwards, so that an import goes before its owner.
func (r *rig) freeAll() {
	for _, region := range slices.Backward(r.regions) {
		if err := region.Free(); err != nil {
			r.t.Error(err)
		}
	}
	r.regions = nil
}

func (r *rig) close() {
	r.freeAll()
	if err := r.device.Close(); err != nil {
		r.t.Error(err)
	}
}
