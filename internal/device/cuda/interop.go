package cuda

// This file has what another library, such as NCCL, needs in order to share the device's stream.

// #include "driver.h"
import "C"

import (
	"cmp"
	"runtime"

	"epbench/internal/device"
)

// Idle reports, without waiting, whether the stream has finished all its work.
func (d *Device) Idle() (bool, error) {
	code := C.dl_cuStreamQuery(d.stream)
	if code == C.CUDA_ERROR_NOT_READY {
		return false, nil
	}
	return code == C.CUDA_SUCCESS, check("query the stream", code)
}

// QueueCopy adds one copy between GPU and Staging memory to the stream. Unlike
// Copy it launches no kernel, and never waits for earlier work.
func (d *Device) QueueCopy(c device.Copy) error {
	return check("queue a copy", C.dl_cuMemcpyAsync(C.CUdeviceptr(c.To), C.CUdeviceptr(c.From), C.size_t(c.Size), d.stream))
}

// WithContext runs work with the GPU's context current, for a goroutine other than
// the one that opened the device. Work must not call the Device's methods.
func (g GPU) WithContext(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var context C.CUcontext
	if err := check("share the context", C.dl_cuDevicePrimaryCtxRetain(&context, g.handle)); err != nil {
		return err
	}
	err := check("enter the context", C.dl_cuCtxSetCurrent(context))
	if err == nil {
		err = work()
	}
	return cmp.Or(err,
		check("leave the context", C.dl_cuCtxSetCurrent(nil)),
		check("release the context", C.dl_cuDevicePrimaryCtxRelease_v2(g.handle)))
}
