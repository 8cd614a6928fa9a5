package cuda

// #include "driver.h"
import "C"

import (
	"os"
	"unsafe"

	"epbench/internal/device"
)

// ExportDMABuf returns a descriptor, for the caller to close, through which a
// NIC's driver reaches a Network or Shared region. It covers whole pages of the
// host's size, as the driver asks, and offset is where the region starts in them.
func (d *Device) ExportDMABuf(region *device.Region) (descriptor int, offset int64, err error) {
	page := int64(os.Getpagesize())
	offset = int64(region.Addr()) % page
	var handle C.int
	code := C.dl_cuMemGetHandleForAddressRange(unsafe.Pointer(&handle), C.CUdeviceptr(region.Addr().Add(-offset)),
		C.size_t(device.AlignUp(offset+region.Size(), page)), C.CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)
	return int(handle), offset, check("export device memory", code)
}
