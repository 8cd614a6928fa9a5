package cpu

/*
#cgo CFLAGS: -O2 -std=gnu11
#cgo LDFLAGS: -lm
#cgo noescape epbench_cpu_scatter
#cgo nocallback epbench_cpu_scatter
#cgo noescape epbench_cpu_reduce
#cgo nocallback epbench_cpu_reduce
#cgo noescape epbench_cpu_copy
#cgo nocallback epbench_cpu_copy
#include "driver.h"
*/
import "C"

import (
	"fmt"
	"unsafe"

	"epbench/internal/device"
)

// MaxFanout is the most addresses that a token may have.
const MaxFanout = C.MAX_FANOUT

// streamingBytes is the size of a kernel's rows from which it stores past the
// caches. That saves fetching lines only to overwrite them, but costs a trip to
// memory where they would have stayed cached. BenchmarkStreaming shows both.
const streamingBytes = 4 << 20

var encodings = [...]C.enum_encoding{
	device.FP8:     C.ENCODE_FP8,
	device.FP8Pow2: C.ENCODE_FP8_POW2,
	device.BF16:    C.ENCODE_BF16,
}

// Scatter quantises each token once and stores it at each of its addresses.
func (d *Device) Scatter(s *device.Scatter) error {
	copyAll(s.Copies)
	if len(s.Rows) == 0 {
		return nil
	}
	if err := checkFanout(s.Rows, s.Fanout); err != nil {
		return fmt.Errorf("scatter: %w", err)
	}
	if int(s.Layout.DType) >= len(encodings) {
		return fmt.Errorf("scatter: there is no CPU kernel for %v", s.Layout.DType)
	}
	if int64(len(d.scratch)) < s.Layout.PackedStride {
		d.scratch = make([]byte, s.Layout.PackedStride)
	}
	job := C.struct_scatter_job{
		packed_stride: C.int64_t(s.Layout.PackedStride),
		encoding:      encodings[s.Layout.DType],
		hidden:        C.int64_t(s.Layout.Hidden),
		scales_at:     C.int64_t(s.Layout.ScalesAt),
		label_at:      C.int64_t(s.Layout.LabelAt),
		wide_stride:   C.int64_t(s.Layout.WideStride),
		tokens:        C.int64_t(len(s.Rows) / s.Fanout),
		fanout:        C.int(s.Fanout),
		input:         C.uint64_t(s.Tokens),
		source:        C.uint32_t(s.Source),
		stamp:         C.uint32_t(s.Stamp),
		stream:        d.streams(s.Rows, s.Layout.PackedStride),
	}
	C.epbench_cpu_scatter(d.kernels.loops, &job, (*C.uint64_t)(&s.Rows[0]), (*C.uint8_t)(&d.scratch[0]))
	return nil
}

// Reduce sums each token's rows, none of which may overlap the output.
func (d *Device) Reduce(r *device.Reduce) error {
	copyAll(r.Copies)
	if len(r.Rows) == 0 {
		return nil
	}
	if err := checkFanout(r.Rows, r.Fanout); err != nil {
		return fmt.Errorf("reduce: %w", err)
	}
	job := C.struct_reduce_job{
		hidden:      C.int64_t(r.Layout.Hidden),
		wide_stride: C.int64_t(r.Layout.WideStride),
		tokens:      C.int64_t(len(r.Rows) / r.Fanout),
		fanout:      C.int(r.Fanout),
		weights:     C.uint64_t(r.Weights),
		output:      C.uint64_t(r.Out),
		stream:      d.streams(r.Rows, r.Layout.WideStride),
	}
	C.epbench_cpu_reduce(d.kernels.loops, &job, (*C.uint64_t)(&r.Rows[0]))
	return nil
}

// Copy makes the copies in order.
func (*Device) Copy(copies []device.Copy) error {
	copyAll(copies)
	return nil
}

func copyAll(copies []device.Copy) {
	if len(copies) > 0 {
		C.epbench_cpu_copy((*C.struct_copy)(unsafe.Pointer(&copies[0])), C.int64_t(len(copies)))
	}
}

func (d *Device) streams(rows []device.Ptr, stride int64) C.bool {
	var size int64
	for _, row := range rows {
		if row == 0 {
			continue
		}
		size += stride
		if size >= d.streamFrom {
			return true
		}
	}
	return false
}

func checkFanout(rows []device.Ptr, fanout int) error {
	if fanout < 1 || fanout > MaxFanout {
		return fmt.Errorf("a token has %d addresses; the CPU kernels take 1 to %d", fanout, MaxFanout)
	}
	if len(rows)%fanout != 0 {
		return fmt.Errorf("%d addresses do not make whole tokens of %d", len(rows), fanout)
	}
	return nil
}
