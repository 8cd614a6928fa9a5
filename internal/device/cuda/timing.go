package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	"fmt"
	"time"

	"epbench/internal/device"
	"epbench/internal/quantile"
)

// A timer is a pair of events on the GPU's own clock. The first is always queued behind
// an eviction of the cache. That keeps the GPU busy while the host submits the timed work,
// which would otherwise be in the time, and it starts a kernel and its reference copy alike.
type timer struct {
	start, end C.CUevent
	recorded   bool
}

func (d *Device) createTimers() error {
	return cmp.Or(d.createTimer(&d.scatterTimer), d.createTimer(&d.reduceTimer), d.createTimer(&d.copyTimer))
}

func (d *Device) createTimer(t *timer) error {
	for _, field := range []*C.CUevent{&t.start, &t.end} {
		var event C.CUevent
		if err := check("create an event", C.dl_cuEventCreate(&event, C.CU_EVENT_DEFAULT)); err != nil {
			return err
		}
		*field = event
		d.onClose(func() error { return check("destroy an event", C.dl_cuEventDestroy_v2(event)) })
	}
	return nil
}

// elapsed needs the stream to have passed both events.
func (t *timer) elapsed() (time.Duration, error) {
	if !t.recorded {
		return 0, nil
	}
	var ms C.float
	err := check("read the GPU's clock", C.dl_cuEventElapsedTime(&ms, t.start, t.end))
	return time.Duration(float64(ms) * float64(time.Millisecond)), err
}

// TimeKernels turns the timing of Scatter and Reduce on or off. It starts off,
// because the events lengthen a step. Turning it on forgets earlier times.
func (d *Device) TimeKernels(on bool) {
	d.timing = on
	if on {
		d.scatterTimer.recorded, d.reduceTimer.recorded = false, false
	}
}

// KernelTimes waits for the stream, and returns how long the last timed launch
// of each kernel ran, without the upload of its table. It is 0 for a kernel
// that was not launched or had no tokens.
func (d *Device) KernelTimes() (scatter, reduce time.Duration, err error) {
	if err := d.Sync(); err != nil {
		return 0, 0, err
	}
	if scatter, err = d.scatterTimer.elapsed(); err != nil {
		return 0, 0, err
	}
	reduce, err = d.reduceTimer.elapsed()
	return scatter, reduce, err
}

// TimeCopy returns the median time of the driver's own copy of size bytes
// within the GPU. The copy reads and writes them, so its traffic is twice that.
func (d *Device) TimeCopy(size int64) (_ time.Duration, err error) {
	if size == 0 {
		return 0, nil
	}
	var buffers [2]*device.Region
	for i := range buffers {
		if buffers[i], err = d.Alloc(size, device.Private); err != nil {
			return 0, fmt.Errorf("time a copy: %w", err)
		}
		defer func() { err = cmp.Or(err, buffers[i].Free()) }()
	}
	const warmups, samples = 2, 5
	times := make([]time.Duration, warmups+samples)
	for i := range times {
		if times[i], err = d.timeOneCopy(buffers[0], buffers[1]); err != nil {
			return 0, err
		}
	}
	return quantile.Median(times[warmups:]), nil
}

func (d *Device) timeOneCopy(to, from *device.Region) (time.Duration, error) {
	t := &d.copyTimer
	err := cmp.Or(
		d.queueEviction(),
		check("record an event", C.dl_cuEventRecord(t.start, d.stream)),
		check("copy within the GPU", C.dl_cuMemcpyAsync(C.CUdeviceptr(to.Addr()), C.CUdeviceptr(from.Addr()), C.size_t(to.Size()), d.stream)),
		check("record an event", C.dl_cuEventRecord(t.end, d.stream)),
		d.Sync(),
	)
	if err != nil {
		return 0, err
	}
	t.recorded = true
	return t.elapsed()
}
