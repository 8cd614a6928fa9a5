package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"epbench/internal/device"
)

// GPU describes a GPU that this process can see.
type GPU struct {
	device.Info

	handle C.CUdevice
	l2Size int64
	// ordersWrites says that kernels see a NIC's writes with no flush.
	ordersWrites bool
	needsFlush   bool
}

// List returns the visible GPUs, and creates no context on them. With none to
// return, its error wraps ErrNoDriver, ErrNoDevice or ErrBadDriver.
func List() ([]GPU, error) {
	if _, err := loadDriver(); err != nil {
		return nil, err
	}
	var count C.int
	if err := check("count GPUs", C.dl_cuDeviceGetCount(&count)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDriver, err)
	}
	if count == 0 {
		return nil, ErrNoDevice
	}
	gpus := make([]GPU, count)
	for ordinal := range gpus {
		var err error
		if gpus[ordinal], err = describe(ordinal); err != nil {
			return nil, fmt.Errorf("%w: GPU %d: %w", ErrBadDriver, ordinal, err)
		}
	}
	return gpus, nil
}

// find returns the visible GPU that has this UUID.
func find(uuid string) (GPU, error) {
	gpus, err := List()
	if err != nil {
		return GPU{}, err
	}
	for _, gpu := range gpus {
		if gpu.UUID == uuid {
			return gpu, nil
		}
	}
	return GPU{}, fmt.Errorf("%w has the UUID %q", ErrNoDevice, uuid)
}

func describe(ordinal int) (GPU, error) {
	gpu := GPU{Info: device.Info{Ordinal: ordinal}}
	if err := check("cuDeviceGet", C.dl_cuDeviceGet(&gpu.handle, C.int(ordinal))); err != nil {
		return GPU{}, err
	}
	var (
		name, busID  [256]C.char
		whole, slice C.CUuuid
		memory       C.size_t
	)
	err := cmp.Or(
		check("read its name", C.dl_cuDeviceGetName(&name[0], C.int(len(name)-1), gpu.handle)),
		check("read its PCI address", C.dl_cuDeviceGetPCIBusId(&busID[0], C.int(len(busID)-1), gpu.handle)),
		check("read its UUID", C.dl_cuDeviceGetUuid(&whole, gpu.handle)),
		check("read its UUID", C.dl_cuDeviceGetUuid_v2(&slice, gpu.handle)),
		check("read its memory size", C.dl_cuDeviceTotalMem_v2(&memory, gpu.handle)),
		gpu.readAttributes(),
	)
	if err != nil {
		return GPU{}, err
	}
	gpu.Name = C.GoString(&name[0])
	gpu.Memory = int64(memory)
	gpu.UUID = spellUUID(*(*[16]byte)(unsafe.Pointer(&slice)), slice != whole)
	gpu.PCIAddress, err = sysfsAddress(C.GoString(&busID[0]))
	return gpu, err
}

func (g *GPU) readAttributes() (err error) {
	read := func(which C.CUdevice_attribute) int {
		var value C.int
		err = cmp.Or(err, check(fmt.Sprintf("read attribute %d", which), C.dl_cuDeviceGetAttribute(&value, which, g.handle)))
		return int(value)
	}
	g.Capability = 10*read(C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + read(C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
	g.Integrated = read(C.CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0
	g.GPUDirectRDMA = read(C.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) != 0
	g.DMABuf = read(C.CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0
	g.l2Size = int64(read(C.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))
	g.ordersWrites = read(C.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >= C.CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
	g.needsFlush = g.GPUDirectRDMA && !g.ordersWrites &&
		read(C.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS)&C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST != 0
	return err
}

func spellUUID(id [16]byte, isSlice bool) string {
	prefix := "GPU"
	if isSlice {
		prefix = "MIG"
	}
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// sysfsAddress respells the driver's address, which is in capitals and may
// have a longer domain.
func sysfsAddress(busID string) (string, error) {
	var domain, bus, slot, function uint32
	if _, err := fmt.Sscanf(busID, "%x:%x:%x.%x", &domain, &bus, &slot, &function); err != nil {
		return "", fmt.Errorf("read the PCI address %q: %w", busID, err)
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function), nil
}
