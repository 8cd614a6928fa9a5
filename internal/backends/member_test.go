package backends_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/device"
	"epbench/internal/job"
	"epbench/internal/transport"
)

// A member is one rank of a setup. It touches the device's memory only through
// the device.
type member struct {
	setup
	group       *job.Rank
	rank, ranks int
	settings    backends.Settings
	device      device.Device
	fabric      *transport.Fabric
}

func (m *member) routes() []transport.Route { return m.Paths.Routes(m.rank, m.NodeOf, m.settings) }

func (m *member) open() error { return m.openWith(m.group, m.device, m.routes()) }

func (m *member) openWith(group transport.Group, dev device.Device, routes []transport.Route) (err error) {
	if m.fabric, err = transport.Open(group, dev, routes); err == nil {
		m.fabric.Crowded = true
	}
	return err
}

// meet is a barrier that needs no transport.
func (m *member) meet() error {
	_, err := m.group.Allgather(nil)
	return err
}

func (m *member) disconnect() error { return inOrder(m.meet, m.fabric.Disconnect, m.meet) }

// leave frees a rank's memory only once no peer maps it.
func (m *member) leave() error { return inOrder(m.disconnect, m.fabric.Close) }

func (m *member) write(span transport.Span, data []byte) error {
	return m.device.Write(m.fabric.Addr(span), data)
}

// expect compares the start of one of this rank's spans with want.
func (m *member) expect(span transport.Span, want []byte, what string, args ...any) error {
	got := make([]byte, len(want))
	if err := m.device.Flush(); err != nil {
		return err
	}
	if err := m.device.Read(got, m.fabric.Addr(span)); err != nil || bytes.Equal(got, want) {
		return err
	}
	at := 0
	for got[at] == want[at] {
		at++
	}
	return fmt.Errorf("%s: byte %d of %d is %#x, want %#x", fmt.Sprintf(what, args...), at, len(want), got[at], want[at])
}

// allocatesNothing takes steps and fails if they allocate once each or more. Fewer allocations come from the runtime,
// or from the task's messages where the task is the rank.
func (m *member) allocatesNothing(steps int, step func() error) (err error) {
	allocations := testing.AllocsPerRun(steps, func() {
		m.group.Stepped()
		if err == nil {
			err = step()
		}
	})
	if err == nil && allocations > 0 {
		return fmt.Errorf("%v allocations a step", allocations)
	}
	return err
}

// noise returns bytes that follow from their keys, and differ for other keys.
func noise(size int64, keys ...int) []byte {
	random := rand.NewPCG(uint64(crc32.ChecksumIEEE(fmt.Append(nil, keys))), 0)
	data := make([]byte, 0, size+8)
	for int64(len(data)) < size {
		data = binary.LittleEndian.AppendUint64(data, random.Uint64())
	}
	return data[:size]
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
