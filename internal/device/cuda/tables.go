package cuda

import (
	"cmp"
	"fmt"

	"epbench/internal/device"
)

// firstTableSize holds the addresses of 32,768 tokens at top-8.
const firstTableSize = 2 << 20

// tables carries a launch's list of addresses or copies to the GPU, unless it fits among the arguments.
//
// Kernels read a copy in device memory, since thousands of warps would
// otherwise each wait on PCIe. One copy is enough: the stream orders an upload
// after the kernel before it. The pinned side is read when the upload runs, so
// every launch since the last Sync keeps its own part.
type tables struct {
	pinned, onGPU *device.Region
	used          int64 // bytes of pinned that queued uploads may still read
}

func (d *Device) createTables() error {
	d.onClose(d.freeTables)
	return d.resizeTables(firstTableSize)
}

func (d *Device) resizeTables(largest int64) error {
	onGPU, err := d.Alloc(largest, device.Private)
	if err != nil {
		return err
	}
	pinned, err := d.Alloc(2*largest, device.Staging)
	if err != nil {
		return cmp.Or(err, onGPU.Free())
	}
	err = d.freeTables()
	d.tables = tables{pinned: pinned, onGPU: onGPU}
	return err
}

func (d *Device) freeTables() error {
	if d.tables.pinned == nil {
		return nil
	}
	return cmp.Or(d.tables.pinned.Free(), d.tables.onGPU.Free())
}

// reserveTable returns pinned memory for the next launch's table. It waits for
// the GPU only when the table is the largest yet, or the queued ones fill it.
func (d *Device) reserveTable(size int64) (device.Ptr, error) {
	size = device.AlignUp(size, 64)
	var err error
	switch {
	case size > d.tables.onGPU.Size():
		err = d.resizeTables(max(size, 2*d.tables.onGPU.Size()))
	case d.tables.used+size > d.tables.pinned.Size():
		err = d.Sync()
	}
	if err != nil {
		return 0, fmt.Errorf("make room for a kernel's table: %w", err)
	}
	addr := d.tables.pinned.Addr().Add(d.tables.used)
	d.tables.used += size
	return addr, nil
}
