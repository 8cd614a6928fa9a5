package cuda

// #include "launch.h"
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/dustin/go-humanize"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
)

// Alloc implements device.Device. Private, Network and Shared memory is on the
// GPU. Staging memory is pinned. Kernels cannot reach Signals memory.
func (d *Device) Alloc(size int64, place device.Placement) (*device.Region, error) {
	if size < 0 {
		return nil, fmt.Errorf("allocate %d bytes: the size is negative", size)
	}
	switch place {
	case device.Private:
		return d.allocUnshared(size, 1)
	case device.Network:
		// A DMA-BUF must be whole pages of one allocation, and UCX exports whole blocks.
		return d.allocUnshared(size, ipcBlock)
	case device.Shared:
		return d.allocShared(size)
	case device.Staging:
		return d.allocPinned(size)
	case device.Signals:
		return hostmem.AllocShared(size)
	default:
		return nil, fmt.Errorf("allocate memory: unknown placement %d", place)
	}
}

func (d *Device) allocUnshared(size, unit int64) (*device.Region, error) {
	addr, err := d.allocOnGPU(size, unit)
	if err != nil {
		return nil, err
	}
	return device.NewRegion(device.GPU, addr, size, nil, d.freeOnGPU(addr)), nil
}

// allocOnGPU allocates a whole number of units, and at least one.
func (d *Device) allocOnGPU(size, unit int64) (device.Ptr, error) {
	var addr C.CUdeviceptr
	code := C.dl_cuMemAlloc_v2(&addr, C.size_t(device.AlignUp(max(size, 1), unit)))
	tried := fmt.Sprintf("allocate %s on %s", humanize.IBytes(uint64(size)), d.gpu.UUID)

	var free, total C.size_t
	if code == C.CUDA_ERROR_OUT_OF_MEMORY && C.dl_cuMemGetInfo_v2(&free, &total) == C.CUDA_SUCCESS {
		return 0, fmt.Errorf("%s: out of device memory, with %s of %s free; lower --tokens or --hidden, or stop what else uses this GPU",
			tried, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(total)))
	}
	return device.Ptr(addr), check(tried, code)
}

func (d *Device) freeOnGPU(addr device.Ptr) func() error {
	return d.releaser("free device memory", func() C.CUresult { return C.dl_cuMemFree_v2(C.CUdeviceptr(addr)) })
}

// allocPinned relies on unified addressing, which every 64-bit Linux driver
// has: kernels reach the memory at the host's own address.
func (d *Device) allocPinned(size int64) (*device.Region, error) {
	var addr unsafe.Pointer
	code := C.dl_cuMemHostAlloc(&addr, C.size_t(max(size, 1)), C.CU_MEMHOSTALLOC_PORTABLE|C.CU_MEMHOSTALLOC_DEVICEMAP)
	if err := check("pin "+humanize.IBytes(uint64(size))+" of host memory", code); err != nil {
		return nil, err
	}
	release := d.releaser("free pinned memory", func() C.CUresult { return C.dl_cuMemFreeHost(addr) })
	return device.NewRegion(device.Host, device.Ptr(uintptr(addr)), size, nil, release), nil
}

// releaser waits before it releases, since queued kernels may use the memory.
func (d *Device) releaser(tried string, release func() C.CUresult) func() error {
	return func() error { return cmp.Or(d.Sync(), check(tried, release())) }
}

// Write implements device.Device.
func (d *Device) Write(to device.Ptr, from []byte) error {
	return check("write to the GPU",
		C.cuda_write(d.stream, C.CUdeviceptr(to), unsafe.Pointer(unsafe.SliceData(from)), C.size_t(len(from))))
}

// Read implements device.Device.
func (d *Device) Read(to []byte, from device.Ptr) error {
	return check("read from the GPU",
		C.cuda_read(d.stream, unsafe.Pointer(unsafe.SliceData(to)), C.CUdeviceptr(from), C.size_t(len(to))))
}
