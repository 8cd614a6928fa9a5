package cpu

import (
	"testing"

	"epbench/internal/device"
	"epbench/internal/device/devicetest"
)

func openWith(t testing.TB, simd string) *Device {
	t.Helper()
	t.Setenv(simdVariable, simd)
	d, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	if got := d.kernels.name; simd != "" && got != simd {
		t.Fatalf("asked for %q and got %+v", simd, got)
	}
	return d
}

func TestConformance(t *testing.T) {
	for _, kernels := range usableKernels() {
		t.Run(kernels.name, func(t *testing.T) {
			devicetest.Run(t, func(t *testing.T) device.Device { return openWith(t, kernels.name) })
		})
		// The suite's shapes are too small to be streamed otherwise.
		t.Run(kernels.name+"-streaming", func(t *testing.T) {
			devicetest.Run(t, func(t *testing.T) device.Device {
				d := openWith(t, kernels.name)
				d.streamFrom = 0
				return d
			})
		})
	}
}

func TestKernelsAllocateNothing(t *testing.T) {
	for _, dtype := range device.KernelDTypes {
		d := openWith(t, "")
		s := newStep(t, d, dtype, 3, 300, 4)
		allocations := testing.AllocsPerRun(10, func() {
			// On the stack, so that an escape through cgo would show.
			scatter, reduce := s.scatters[0], s.reduces[0]
			copies := []device.Copy{{To: reduce.Out, From: scatter.Tokens, Size: 16}}
			if d.Scatter(&scatter) != nil || d.Reduce(&reduce) != nil || d.Copy(copies) != nil || d.Flush() != nil || d.Sync() != nil {
				t.Error("a kernel failed")
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations a step", dtype, allocations)
		}
	}
}

func TestBadFanoutIsRefused(t *testing.T) {
	d := openWith(t, "")
	layout := device.NewLayout(device.FP8, 8)
	for _, bad := range []struct{ fanout, addresses int }{{0, 1}, {-1, 1}, {MaxFanout + 1, MaxFanout + 1}, {2, 3}} {
		rows := make([]device.Ptr, bad.addresses)
		if d.Scatter(&device.Scatter{Layout: layout, Fanout: bad.fanout, Rows: rows}) == nil {
			t.Errorf("Scatter took %+v", bad)
		}
		if d.Reduce(&device.Reduce{Layout: layout, Fanout: bad.fanout, Rows: rows}) == nil {
			t.Errorf("Reduce took %+v", bad)
		}
	}
}

func TestBadAllocationIsRefused(t *testing.T) {
	d := openWith(t, "")
	if _, err := d.Alloc(-1, device.Private); err == nil {
		t.Error("Alloc took a negative size")
	}
	if _, err := d.Alloc(1, device.Placement(99)); err == nil {
		t.Error("Alloc took an unknown placement")
	}
}
