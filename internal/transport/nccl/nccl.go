// Package nccl is the transport over NCCL's grouped sends and receives, which
// run on the CUDA device's stream. A message is its own signal.
//
// NCCL does not say which of a group's messages have come, so a round's receives
// all arrive together. An unfinished round holds up the stream: Disconnect
// before anything that waits for the device, such as freeing its memory.
package nccl

import (
	"errors"
	"fmt"

	"epbench/internal/device"
	"epbench/internal/device/cuda"
	"epbench/internal/transport"
)

type messages struct {
	group   transport.Group
	device  *cuda.Device
	version string
	peers   []int
	carries []bool
	windows []*device.Region
	notes   notes

	comm  *communicator // nil unless connected
	batch batch
	phase phase
}

// Open starts the transport on env.Device, which must be a *cuda.Device.
func Open(env transport.Env) (transport.Transport, error) {
	gpu, ok := env.Device.(*cuda.Device)
	if !ok {
		return nil, errors.New("nccl needs --device=cuda, since it moves only GPU memory")
	}
	_, version, err := Find()
	if err != nil {
		return nil, err
	}
	notes, err := newNotes(gpu, env.Group.Size())
	if err != nil {
		return nil, err
	}
	return &messages{
		group: env.Group, device: gpu, version: version, peers: env.Peers, carries: env.Carries(),
		notes: notes, batch: make(batch, 0, 2*len(env.Peers)),
	}, nil
}

// Register also accepts host windows, because the signal window is one, but no bytes can travel from or to them.
func (m *messages) Register(r transport.Registration) (func() error, error) {
	m.windows = append(m.windows, r.Region)
	return func() error { return nil }, nil
}

// check refuses a span that NCCL's kernels would fault on or overrun.
func (m *messages) check(span transport.Span) error {
	if span.Size == 0 {
		return nil
	}
	window := m.windows[span.Window]
	if window.Kind() != device.GPU {
		return fmt.Errorf("window %d is in host memory, and NCCL moves only GPU memory", span.Window)
	}
	if span.Offset < 0 || span.Size < 0 || span.Size > window.Size()-span.Offset {
		return fmt.Errorf("%d bytes at offset %d exceed window %d, whose size is %d", span.Size, span.Offset, span.Window, window.Size())
	}
	return nil
}

func (m *messages) addr(span transport.Span) device.Ptr {
	return m.windows[span.Window].Addr().Add(span.Offset)
}

func (m *messages) Close() error { return errors.Join(m.Disconnect(), m.notes.free()) }
