package cuda

// #include "launch.h"
import "C"

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"epbench/internal/device"
)

// kernelArgs outlives a launch, since a local passed to C would be allocated.
// It is an object of its own because cgo lets C see none that holds pointers.
type kernelArgs struct {
	// The kernels that read a stored table take only the first field of scatter and reduce.
	scatter   C.inline_scatter_args
	reduce    C.inline_reduce_args
	fewCopies C.inline_reduce_args
	copies    C.copy_args
}

// A launch is a kernel with everything that it needs.
type launch struct {
	tried      string
	kernel     C.CUfunction
	blocks     int64
	copyBlocks int64      // how many of them make inline copies
	threads    int64      // in a block
	table      device.Ptr // pinned
	tableSize  int64
	timer      *timer // or nil
}

// A rowLaunch is a launch of scatter or reduce that has no table yet.
type rowLaunch struct {
	launch
	inline C.CUfunction
}

// Scatter implements device.Device.
func (d *Device) Scatter(s *device.Scatter) error {
	args := &d.args.scatter
	l, err := d.prepareScatter(s, &args.args)
	if err != nil {
		return err
	}
	if err := d.attachTable(&l, s.Rows, s.Copies, &args.args.grid, &args.table); err != nil {
		return err
	}
	return d.enqueue(&l.launch, unsafe.Pointer(args))
}

// Reduce implements device.Device.
func (d *Device) Reduce(r *device.Reduce) error {
	args := &d.args.reduce
	l, err := d.prepareReduce(r, &args.args)
	if err != nil {
		return err
	}
	if err := d.attachTable(&l, r.Rows, r.Copies, &args.args.grid, &args.table); err != nil {
		return err
	}
	return d.enqueue(&l.launch, unsafe.Pointer(args))
}

// prepareScatter chooses the kernel, and fills in all of its arguments but the table.
func (d *Device) prepareScatter(s *device.Scatter, args *C.scatter_args) (rowLaunch, error) {
	l := rowLaunch{launch: launch{tried: "launch scatter", threads: C.BLOCK_THREADS, timer: &d.scatterTimer}}
	*args = C.scatter_args{
		in:            C.uint64_t(s.Tokens),
		hidden:        C.uint64_t(s.Layout.Hidden),
		scales_at:     C.uint64_t(s.Layout.ScalesAt),
		label_at:      C.uint64_t(s.Layout.LabelAt),
		packed_stride: C.uint64_t(s.Layout.PackedStride),
		source:        C.uint32_t(s.Source),
		stamp:         C.uint32_t(s.Stamp),
	}
	if s.Layout.DType == device.FP8Pow2 {
		args.pow2_scales = 1
	}
	var kernel rowKernel
	var tokenThreads int64
	switch s.Layout.DType {
	case device.FP8, device.FP8Pow2:
		kernel = d.kernels.scatterFP8
		needed := max(s.Layout.Groups(), 1) * C.GROUP_THREADS
		l.threads = min(device.AlignUp(needed, C.WARP_THREADS), C.FP8_BLOCK_THREADS)
		tokenThreads = device.AlignUp(needed, l.threads)
	case device.BF16:
		kernel = d.kernels.scatterBF16
		tokenThreads = ceilDiv(s.Layout.Hidden, C.WIDE_CHANNELS)
	default:
		return l, fmt.Errorf("launch scatter: there is no CUDA kernel for %v", s.Layout.DType)
	}
	l.kernel = kernel.stored
	l.inline = kernel.inline
	args.grid = C.row_grid{token_threads: C.uint64_t(tokenThreads), wide_stride: C.uint64_t(s.Layout.WideStride)}
	err := l.sizeGrid(&args.grid, len(s.Rows), s.Fanout)
	return l, err
}

// prepareReduce is prepareScatter for the other kernel.
func (d *Device) prepareReduce(r *device.Reduce, args *C.reduce_args) (rowLaunch, error) {
	l := rowLaunch{
		launch: launch{tried: "launch reduce", kernel: d.kernels.reduce.stored, threads: C.BLOCK_THREADS, timer: &d.reduceTimer},
		inline: d.kernels.reduce.inline,
	}
	*args = C.reduce_args{weights: C.uint64_t(r.Weights), out: C.uint64_t(r.Out)}
	args.grid.token_threads = C.uint64_t(ceilDiv(r.Layout.Hidden, C.WIDE_CHANNELS))
	args.grid.wide_stride = C.uint64_t(r.Layout.WideStride)
	err := l.sizeGrid(&args.grid, len(r.Rows), r.Fanout)
	return l, err
}

// sizeGrid gives a launch the blocks for a table of so many addresses.
func (l *rowLaunch) sizeGrid(grid *C.row_grid, addresses, fanout int) error {
	if addresses == 0 {
		return nil
	}
	if fanout < 1 || addresses%fanout != 0 {
		return fmt.Errorf("%s: %d addresses do not divide into tokens of %d", l.tried, addresses, fanout)
	}
	grid.tokens = C.uint64_t(addresses / fanout)
	grid.fanout = C.uint32_t(fanout)
	l.blocks = ceilDiv(int64(grid.tokens*grid.token_threads), l.threads)
	return nil
}

// attachTable puts a launch's addresses and copies among its arguments. Addresses that
// do not fit there are uploaded, and such copies get a launch of their own.
func (d *Device) attachTable(l *rowLaunch, rows []device.Ptr, copies []device.Copy, grid *C.row_grid, inline *C.inline_table) error {
	rowsFit := len(rows) <= C.INLINE_ROWS
	if !rowsFit || !fitInline(copies) {
		if err := d.Copy(copies); err != nil {
			return err
		}
		copies = nil
	}
	if !rowsFit {
		return d.stageRows(&l.launch, rows, grid)
	}
	copy(unsafe.Slice((*device.Ptr)(unsafe.Pointer(&inline.rows)), C.INLINE_ROWS), rows)
	for i, c := range copies {
		inline.copies[i].to = C.uint64_t(c.To)
		inline.copies[i].from = C.uint64_t(c.From)
		inline.copies[i].size = C.uint64_t(c.Size)
	}
	inline.copy_count = C.uint32_t(len(copies))
	l.kernel = l.inline
	l.copyBlocks = int64(len(copies))
	l.blocks += l.copyBlocks
	return nil
}

func fitInline(copies []device.Copy) bool {
	const word = 4
	const mostBytes = 4096 // one block copies them a word at a time
	return len(copies) <= C.INLINE_COPIES && !slices.ContainsFunc(copies, func(c device.Copy) bool {
		return c.To%word != 0 || c.From%word != 0 || c.Size%word != 0 || c.Size < 0 || c.Size > mostBytes
	})
}

// stageRows has a launch upload its addresses.
func (d *Device) stageRows(l *launch, rows []device.Ptr, grid *C.row_grid) (err error) {
	table := device.AsBytes(rows)
	l.tableSize = int64(len(table))
	if l.table, err = d.reserveTable(l.tableSize); err != nil {
		return err
	}
	copy(l.table.HostBytes(l.tableSize), table)
	grid.rows = C.uint64_t(d.tables.onGPU.Addr())
	return nil
}

// Copy implements device.Device with one launch. The entries run in no order,
// so none may write what another reads or writes.
func (d *Device) Copy(copies []device.Copy) error {
	if fitInline(copies) {
		// A reduce of no tokens makes only its inline copies.
		args := &d.args.fewCopies
		l := rowLaunch{launch: launch{tried: "launch copy", threads: C.BLOCK_THREADS}, inline: d.kernels.reduce.inline}
		if err := d.attachTable(&l, nil, copies, &args.args.grid, &args.table); err != nil {
			return err
		}
		return d.enqueue(&l.launch, unsafe.Pointer(args))
	}
	room := int64(len(copies)) * C.sizeof_copy_entry
	table, err := d.reserveTable(room)
	if err != nil {
		return err
	}
	entries := unsafe.Slice((*C.copy_entry)(unsafe.Pointer(unsafe.SliceData(table.HostBytes(room)))), len(copies))[:0]

	l := launch{tried: "launch copy", kernel: d.kernels.copyList, threads: C.BLOCK_THREADS, table: table}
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
		threads:      C.uint(l.threads),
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
		l.timer.recorded = l.blocks > l.copyBlocks
	}
	if l.blocks == 0 {
		return nil // the driver refuses an empty grid
	}
	return check(l.tried, C.cuda_enqueue(call, args))
}

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }
