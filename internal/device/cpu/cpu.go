// Package cpu is the device whose memory is the host's and whose kernels run
// on the calling thread, with the widest SIMD instructions the CPU has.
package cpu

import (
	"fmt"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
)

// Device is a device.Device. Its kernels have finished when they return.
type Device struct {
	kernels    kernelSet
	streamFrom int64          // see streamingBytes
	scratch    []byte         // a packed row
	eviction   *device.Region // nil until the first EvictCache
}

var _ device.Device = (*Device)(nil)

// Open returns a device that runs the kernels that Kernels names.
func Open() (*Device, error) {
	kernels, err := chooseKernels()
	if err != nil {
		return nil, err
	}
	return &Device{kernels: kernels, streamFrom: streamingBytes}, nil
}

// Alloc returns zeroed host memory.
func (*Device) Alloc(size int64, place device.Placement) (*device.Region, error) {
	if size < 0 {
		return nil, fmt.Errorf("allocate %d bytes: the size is negative", size)
	}
	switch place {
	case device.Private, device.Network, device.Staging:
		return hostmem.Alloc(size)
	case device.Shared, device.Signals:
		return hostmem.AllocShared(size)
	}
	return nil, fmt.Errorf("allocate %d bytes: unknown placement %d", size, place)
}

// Import maps a region that another rank of this node exported.
func (*Device) Import(handle []byte) (*device.Region, error) { return hostmem.Import(handle) }

// Write copies into the device's memory.
func (*Device) Write(to device.Ptr, from []byte) error {
	hostCopy(to.HostBytes(int64(len(from))), from)
	return nil
}

// Read copies out of the device's memory.
func (*Device) Read(to []byte, from device.Ptr) error {
	hostCopy(to, from.HostBytes(int64(len(to))))
	return nil
}

// hostCopy stays out of line because Go 1.26's compiler crashes on an inlined
// copy of constant size whose address came from an integer.
//
//go:noinline
func hostCopy(to, from []byte) { copy(to, from) }

// Flush does nothing: a NIC's writes are coherent with the CPU's caches.
func (*Device) Flush() error { return nil }

// Sync does nothing: each kernel ends with a fence, on the thread that stored.
func (*Device) Sync() error { return nil }

// Close frees the memory that EvictCache holds.
func (d *Device) Close() error {
	eviction := d.eviction
	if eviction == nil {
		return nil
	}
	d.eviction = nil
	return eviction.Free()
}
