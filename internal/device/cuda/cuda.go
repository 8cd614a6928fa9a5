// Package cuda is the device for NVIDIA GPUs of compute capability 8.0 and up.
//
// It needs the driver and nothing else: libcuda.so.1 is opened at run time, and
// the kernels are embedded as PTX, which the driver compiles for the GPU.
package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"epbench/internal/device"
)

// A Device is one stream in a GPU's primary context, which is the context that
// NCCL and UCX expect to find. A thread can have only one GPU open at a time.
type Device struct {
	gpu      GPU
	stream   C.CUstream
	kernels  kernels
	args     *kernelArgs
	tables   tables
	eviction *device.Region

	timing                               bool
	scatterTimer, reduceTimer, copyTimer timer

	cleanups []func() error // Close runs them, last first
}

var _ device.Device = (*Device)(nil)

// Open prepares the GPU that has this UUID. A context belongs to a thread, so
// the calling goroutine stays locked to its thread until Close.
func Open(uuid string) (*Device, error) {
	if _, err := loadDriver(); err != nil {
		return nil, err
	}
	gpu, err := find(uuid)
	if err != nil {
		return nil, err
	}
	d := &Device{gpu: gpu, args: new(kernelArgs)}
	for _, step := range []func() error{d.enterContext, d.createStream, d.loadKernels, d.createTimers, d.createTables} {
		if err := step(); err != nil {
			_ = d.Close() // the first failure is the one to report
			return nil, fmt.Errorf("open %s (%s): %w", gpu.UUID, gpu.Name, err)
		}
	}
	return d, nil
}

func (d *Device) enterContext() error {
	runtime.LockOSThread()
	d.onClose(func() error { runtime.UnlockOSThread(); return nil })

	// The default wait spins, which starves ranks that share a core. A context
	// that refuses the flag still works.
	_ = C.dl_cuDevicePrimaryCtxSetFlags_v2(d.gpu.handle, C.CU_CTX_SCHED_YIELD)

	var context C.CUcontext
	if err := check("create a context", C.dl_cuDevicePrimaryCtxRetain(&context, d.gpu.handle)); err != nil {
		return err
	}
	d.onClose(func() error { return check("release the context", C.dl_cuDevicePrimaryCtxRelease_v2(d.gpu.handle)) })
	return check("enter the context", C.dl_cuCtxSetCurrent(context))
}

func (d *Device) createStream() error {
	// A blocking stream would wait for what other libraries put on the default one.
	var stream C.CUstream
	if err := check("create a stream", C.dl_cuStreamCreate(&stream, C.CU_STREAM_NON_BLOCKING)); err != nil {
		return err
	}
	d.stream = stream
	d.onClose(func() error {
		d.stream = nil
		return check("destroy the stream", C.dl_cuStreamDestroy_v2(stream))
	})
	return nil
}

func (d *Device) onClose(cleanup func() error) { d.cleanups = append(d.cleanups, cleanup) }

// Close waits for the stream and releases the GPU. Later calls do nothing.
func (d *Device) Close() error {
	var err error
	if d.stream != nil {
		err = d.Sync()
	}
	for _, cleanup := range slices.Backward(d.cleanups) {
		err = cmp.Or(err, cleanup()) // after a fault, every call repeats it
	}
	d.cleanups = nil
	return err
}

// GPU describes the GPU that was opened.
func (d *Device) GPU() GPU { return d.gpu }

// Emulated reports whether the driver is the test-only stand-in.
func Emulated() bool {
	library, err := loadDriver()
	return err == nil && exports(library, standInSymbol)
}

// Stream is the CUstream that every kernel runs on. Sync also waits for what
// other libraries put there.
func (d *Device) Stream() uintptr { return uintptr(unsafe.Pointer(d.stream)) }

// Sync implements device.Device. It holds no lock, so a hung GPU stops this
// goroutine alone.
func (d *Device) Sync() error {
	if err := check("wait for the GPU", C.dl_cuStreamSynchronize(d.stream)); err != nil {
		return err
	}
	d.tables.used = 0
	return nil
}

// Flush implements device.Device. Most GPUs order a NIC's writes themselves.
func (d *Device) Flush() error {
	if !d.gpu.needsFlush {
		return nil
	}
	return check("flush the NIC's writes", C.dl_cuFlushGPUDirectRDMAWrites(
		C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER))
}

// EvictCache implements device.Device by overwriting twice the L2 cache's size.
func (d *Device) EvictCache() error {
	return errors.Join(d.queueEviction(), d.Sync())
}

func (d *Device) queueEviction() error {
	buffer, err := d.evictionBuffer()
	if err != nil {
		return err
	}
	const pattern = 0x5a
	code := C.dl_cuMemsetD8Async(C.CUdeviceptr(buffer.Addr()), pattern, C.size_t(buffer.Size()), d.stream)
	return check("evict the cache", code)
}

func (d *Device) evictionBuffer() (*device.Region, error) {
	if d.eviction == nil {
		buffer, err := d.Alloc(2*d.gpu.l2Size, device.Private)
		if err != nil {
			return nil, fmt.Errorf("evict the cache: %w", err)
		}
		d.eviction = buffer
		d.onClose(buffer.Free)
	}
	return d.eviction, nil
}
