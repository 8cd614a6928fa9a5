package cuda

// #include "launch.h"
import "C"

import (
	"fmt"
	"math"
	"unsafe"

	"epbench/internal/device"
)

// kernelArgs outlives a launch, since a local passed to C would be allocated.
// It is an object of its own because cgo lets C see none that holds pointers.
type kernelArgs struct {
	scatter C.scatter_args
	reduce  C.reduce_args
	copies  C.copy_args
}

// A launch is a kernel with everything that it needs.
type launch struct {
	tried     string
	kernel    C.CUfunction
	blocks    int64
	table     device.Ptr // pinned
	tableSize int64
	timer     *timer // or nil
}

// Scatter implements device.Device.
func (d *Device) Scatter(s *device.Scatter) error {
	l := launch{tried: "launch scatter", timer: &d.scatterTimer}
	var tokenThreads int64
	switch s.Layout.DType {
	case device.FP8, device.FP8Pow2:
		l.kernel = d.kernels.scatterFP8
		tokenThreads = s.Layout.Groups() * C.GROUP_THREADS
	case device.BF16:
		l.kernel = d.kernels.scatterBF16
		tokenThreads = ceilDiv(s.Layout.Hidden, C.WIDE_CHANNELS)
	default:
		return fmt.Errorf("launch scatter: there is no CUDA kernel for %v", s.Layout.DType)
	}
	grid, err := d.stageRows(&l, s.Rows, s.Fanout, tokenThreads, s.Layout.WideStride)
	if err != nil {
		return err
	}
	d.args.scatter = C.scatter_args{
		grid:      grid,
		in:        C.uint64_t(s.Tokens),
		hidden:    C.uint64_t(s.Layout.Hidden),
		scales_at: C.uint64_t(s.Layout.ScalesAt),
		label_at:  C.uint64_t(s.Layout.LabelAt),
		source:    C.uint32_t(s.Source),
		stamp:     C.uint32_t(s.Stamp),
	}
	if s.Layout.DType == device.FP8Pow2 {
		d.args.scatter.pow2_scales = 1
	}
	return d.enqueue(&l, unsafe.Pointer(&d.args.scatter))
}

// Reduce implements device.Device.
func (d *Device) Reduce(r *device.Reduce) error {
	l := launch{tried: "launch reduce", kernel: d.kernels.reduce, timer: &d.reduceTimer}
	grid, err := d.stageRows(&l, r.Rows, r.Fanout, ceilDiv(r.Layout.Hidden, C.WIDE_CHANNELS), r.Layout.WideStride)
	if err != nil {
		return err
	}
	d.args.reduce = C.reduce_args{grid: grid, weights: C.uint64_t(r.Weights), out: C.uint64_t(r.Out)}
	return d.enqueue(&l, unsafe.Pointer(&d.args.reduce))
}

// stageRows makes rows the launch's table, and sizes its grid.
func (d *Device) stageRows(l *launch, rows []device.Ptr, fanout int, tokenThreads, wideStride int64) (grid C.row_grid, err error) {
	if len(rows) == 0 {
		return grid, nil
	}
	if fanout < 1 || len(rows)%fanout != 0 {
		return grid, fmt.Errorf("%s: %d addresses do not divide into tokens of %d", l.tried, len(rows), fanout)
	}
	table := device.AsBytes(rows)
	l.tableSize = int64(len(table))
	if l.table, err = d.reserveTable(l.tableSize); err != nil {
		return grid, err
	}
	copy(l.table.HostBytes(l.tableSize), table)

	tokens := int64(len(rows) / fanout)
	l.blocks = ceilDiv(tokens*tokenThreads, C.BLOCK_THREADS)
	return C.row_grid{
		tokens:        C.uint64_t(tokens),
		token_threads: C.uint64_t(tokenThreads),
		wide_stride:   C.uint64_t(wideStride),
		rows:          C.uint64_t(d.tables.onGPU.Addr()),
		fanout:        C.uint32_t(fanout),
	}, nil
}

// Copy implements device.Device with one launch. The entries run in no order,
// so none may write what another reads or writes.
func (d *Device) Copy(copies []device.Copy) error {
	room := int64(len(copies)) * C.sizeof_copy_entry
	table, err := d.reserveTable(room)
	if err != nil {
		return err
	}
	entries := unsafe.Slice((*C.copy_entry)(unsafe.Pointer(unsafe.SliceData(table.HostBytes(room)))), len(copies))[:0]

	l := launch{tried: "launch copy", kernel: d.kernels.copyList, table: table}
	for _, c := range copies {
		if c.Size <= 0 {
			continue
		}
		entries = append(entries, C.copy_entry{
			to: C.uint64_t(c.To), from: C.uint64_t(c.From), size: C.uint64_t(c.Size), first_block: C.uint64_t(l.blocks),
		})
		l.blocks += ceilDiv(c.Size, C.COPY_BLOCK_BYTES)
	}
	l.tableSize = int64(len(entries)) * C.sizeof_copy_entry
	d.args.copies = C.copy_args{entries: C.uint64_t(d.tables.onGPU.Addr()), count: C.uint64_t(len(entries))}
	return d.enqueue(&l, unsafe.Pointer(&d.args.copies))
}

func (d *Device) enqueue(l *launch, args unsafe.Pointer) error {
	if l.blocks > math.MaxInt32 {
		return fmt.Errorf("%s: %d blocks are more than a grid holds", l.tried, l.blocks)
	}
	call := C.cuda_launch{
		stream:       d.stream,
		kernel:       l.kernel,
		blocks:       C.uint(l.blocks),
		table:        C.CUdeviceptr(d.tables.onGPU.Addr()),
		pinned_table: C.CUdeviceptr(l.table),
		table_size:   C.size_t(l.tableSize),
	}
	if d.timing && l.timer != nil {
		fill, err := d.evictionBuffer()
		if err != nil {
			return err
		}
		call.fill = C.CUdeviceptr(fill.Addr())
		call.fill_size = C.size_t(fill.Size())
		call.start, call.end = l.timer.start, l.timer.end
		l.timer.recorded = l.blocks > 0
	}
	if l.blocks == 0 {
		return nil // the driver refuses an empty grid
	}
	return check(l.tried, C.cuda_enqueue(call, args))
}

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }
