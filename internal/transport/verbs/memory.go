package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/verbs"
)

// The ways in which a NIC can reach a GPU's memory, the better one first.
const (
	ViaDMABuf  = "dma-buf"
	ViaPeerMem = "peermem"
)

// An exporter is a device whose driver can hand its memory to another driver.
type exporter interface {
	// ExportDMABuf returns a descriptor, and where the region starts in it.
	ExportDMABuf(*device.Region) (descriptor int, offset int64, err error)
}

// Register registers a window with every port.
func (w *writer) Register(r transport.Registration) (func() error, error) {
	var all []*verbs.Memory
	release := func() error {
		var errs []error
		for _, memory := range all {
			errs = append(errs, memory.Close())
		}
		return errors.Join(errs...)
	}
	for _, p := range w.ports {
		memory, err := w.register(p, r)
		if memory != nil {
			all = append(all, memory)
		}
		if err := cmp.Or(err, w.Group.Working()); err != nil {
			return nil, errors.Join(err, release())
		}
		p.windows = append(p.windows, memory)
	}
	return release, nil
}

func (w *writer) register(p *port, r transport.Registration) (*verbs.Memory, error) {
	switch {
	case r.Region.Size() == 0:
		return nil, nil
	case r.Region.Kind() == device.Host:
		return p.Register(uint64(r.Region.Addr()), r.Region.Size(), r.Ordered)
	}
	var failures []string
	if gpu, can := w.Device.(exporter); can && w.DMABuf {
		memory, err := registerDMABuf(p, gpu, r.Region)
		if err == nil {
			w.Notes.GPUDirect = cmp.Or(w.Notes.GPUDirect, ViaDMABuf)
			return memory, nil
		}
		failures = append(failures, fmt.Sprintf("by DMA-BUF: %v", err))
	}
	if !w.PeerMem {
		return nil, errors.New(strings.Join(append(failures, "nvidia-peermem is not loaded"), "; "))
	}
	memory, err := p.Register(uint64(r.Region.Addr()), r.Region.Size(), r.Ordered)
	if err != nil {
		return nil, errors.New(strings.Join(append(failures, fmt.Sprintf("by peermem: %v", err)), "; "))
	}
	w.Notes.GPUDirect = ViaPeerMem
	return memory, nil
}

func registerDMABuf(p *port, gpu exporter, region *device.Region) (*verbs.Memory, error) {
	descriptor, offset, err := gpu.ExportDMABuf(region)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(descriptor)
	return p.RegisterDMABuf(descriptor, offset, uint64(region.Addr()), region.Size())
}
