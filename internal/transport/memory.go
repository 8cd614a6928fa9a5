package transport

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"

	"epbench/internal/device"
)

// SignalStride gives each peer's signals a cache line of their own in the
// SignalWindow.
const SignalStride = 64

// A Registration is what a transport is told of a window.
type Registration struct {
	// Region alone says where the memory is, of what kind, and how long.
	Region *device.Region
	// Ordered is set for signals, which must land after the data before them.
	// Payloads may be written in any order.
	Ordered bool
}

// A window is a region and what undoes its registrations.
type window struct {
	region   *device.Region
	releases []func() error
}

// Alloc allocates the next window and registers it with every transport. All
// ranks allocate the same windows in the same order, though sizes may differ.
func (f *Fabric) Alloc(size int64, place device.Placement) (Window, *device.Region, error) {
	if place == device.Private {
		place = device.Network // every window is registered, so a NIC may need to reach it
	}
	region, err := f.device.Alloc(size, place)
	if err != nil {
		return 0, nil, err
	}
	id := Window(len(f.windows))
	f.windows = append(f.windows, window{region: region})
	if err := Touch(f.group, region, Span{Size: size}, true); err != nil {
		return 0, nil, err
	}
	for _, t := range f.transports {
		release, err := t.Register(Registration{Region: region, Ordered: id == SignalWindow})
		if err != nil {
			return 0, nil, fmt.Errorf("register %s of %s memory with %s: %w", humanize.IBytes(uint64(size)), region.Kind(), t.name, err)
		}
		f.windows[id].releases = append(f.windows[id].releases, release)
	}
	return id, region, nil
}

// freeWindows deregisters each window before freeing it, and goes on past errors.
func (f *Fabric) freeWindows() error {
	var errs []error
	for _, w := range slices.Backward(f.windows) {
		for _, release := range slices.Backward(w.releases) {
			errs = append(errs, release())
		}
		errs = append(errs, w.region.Free())
	}
	f.windows = nil
	return errors.Join(errs...)
}

// SharedPlacement is the placement for a window that peers may Map. Memory is
// only made shareable if some peer can map it, since that has its costs.
func (f *Fabric) SharedPlacement() device.Placement {
	if slices.ContainsFunc(f.mappers, func(m Mapper) bool { return m != nil }) {
		return device.Shared
	}
	return device.Private
}

// Touch takes the page faults of part of a host region now, so that none falls
// inside the clock. Only the owner of fresh memory may zero it.
func Touch(group Group, region *device.Region, part Span, zero bool) error {
	if region.Kind() != device.Host {
		return nil
	}
	const page, stretch = 4 << 10, 16 << 20
	var sum byte
	for chunk := range slices.Chunk(region.Bytes()[part.Offset:][:part.Size], stretch) {
		for i := 0; i < len(chunk); i += page {
			if zero {
				chunk[i] = 0
			}
			sum += chunk[i]
		}
		sum += chunk[len(chunk)-1]
		if err := group.Working(); err != nil {
			return err
		}
	}
	runtime.KeepAlive(sum)
	return nil
}
