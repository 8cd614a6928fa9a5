package cuda

// #include "driver.h"
import "C"

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
)

// ipcBlock is the unit in which the driver shares memory. It packs smaller
// allocations into one block, and a handle to one would expose them all.
const ipcBlock = 2 << 20

// ipcMagic tells our handles from those of host memory.
const ipcMagic = "cuda-ipc"

const networkAdvice = "--nvlink-backend=none to go over the network"

type ipcHandle struct {
	Size    int64 // without padding
	PID     int64
	Owner   [40]byte // its GPU's UUID
	Refusal uint32   // why the driver would not export it, or 0
	Driver  [C.sizeof_CUipcMemHandle]byte
}

func (h *ipcHandle) driver() *C.CUipcMemHandle { return (*C.CUipcMemHandle)(unsafe.Pointer(&h.Driver)) }

func (d *Device) allocShared(size int64) (*device.Region, error) {
	addr, err := d.allocOnGPU(size, ipcBlock)
	if err != nil {
		return nil, err
	}
	release := d.freeOnGPU(addr)
	h := ipcHandle{Size: size, PID: int64(os.Getpid())}
	copy(h.Owner[:], d.gpu.UUID)
	// A GPU without IPC still serves a rank that is alone on its node, so a failure to export is reported
	// only by the rank that imports.
	h.Refusal = uint32(C.dl_cuIpcGetMemHandle(h.driver(), C.CUdeviceptr(addr)))
	encoded, err := binary.Append([]byte(ipcMagic), binary.LittleEndian, &h)
	if err != nil {
		return nil, errors.Join(err, release())
	}
	return device.NewRegion(device.GPU, addr, size, encoded, release), nil
}

// Import implements device.Device, for Shared and Signals regions. Free an
// imported Shared region before its owner frees the original.
func (d *Device) Import(handle []byte) (*device.Region, error) {
	encoded, onGPU := bytes.CutPrefix(handle, []byte(ipcMagic))
	if !onGPU {
		return hostmem.Import(handle)
	}
	var h ipcHandle
	if _, err := binary.Decode(encoded, binary.LittleEndian, &h); err != nil {
		return nil, fmt.Errorf("read a CUDA IPC handle: %w", err)
	}
	owner := string(bytes.TrimRight(h.Owner[:], "\x00"))
	tried := fmt.Sprintf("map memory of %s on %s", owner, d.gpu.UUID)
	if h.Refusal != C.CUDA_SUCCESS {
		return nil, fmt.Errorf("%s: its owner cannot export it: %w; use %s", tried, driverError(h.Refusal), networkAdvice)
	}

	var addr C.CUdeviceptr
	if code := C.dl_cuIpcOpenMemHandle_v2(&addr, *h.driver(), C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS); code != C.CUDA_SUCCESS {
		if h.PID == int64(os.Getpid()) {
			return nil, fmt.Errorf("%s: CUDA IPC works only between processes of one PID namespace; use %s", tried, networkAdvice)
		}
		return nil, fmt.Errorf("%s: %w; %s", tried, driverError(code), d.importAdvice(owner))
	}
	release := d.releaser("unmap a peer's memory", func() C.CUresult { return C.dl_cuIpcCloseMemHandle(addr) })
	return device.NewRegion(device.GPU, device.Ptr(addr), h.Size, nil, release), nil
}

// importAdvice explains a failure. It cannot predict one: whether a hidden GPU
// can be mapped depends on how it was hidden.
func (d *Device) importAdvice(owner string) string {
	peer, err := find(owner)
	if err != nil {
		return "that GPU is hidden from this rank, as by Slurm's --gpus-per-task; " +
			"ask for GPUs with --gpus-per-node, add --gpu-bind=none or --gres-flags=allow-task-sharing, or use " + networkAdvice
	}
	var reachable C.int
	if peer.handle != d.gpu.handle && C.dl_cuDeviceCanAccessPeer(&reachable, d.gpu.handle, peer.handle) == C.CUDA_SUCCESS && reachable == 0 {
		return "the two GPUs have no peer access (see nvidia-smi topo -p2p r); use " + networkAdvice
	}
	return "the owner must be alive and share this rank's IPC and PID namespaces; otherwise use " + networkAdvice
}
