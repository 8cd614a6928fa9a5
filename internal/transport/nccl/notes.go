package nccl

import (
	"encoding/binary"
	"errors"

	"epbench/internal/device"
)

// noteSize is the alignment that NCCL's kernels copy fastest.
const noteSize = 16

// notes is room for a small message to and from each rank. A note is a bare
// signal, or holds the size of the payload that follows. The notes to send come
// first, and the host has a copy of them all.
type notes struct {
	onGPU, onHost *device.Region
	half          int64
}

func newNotes(dev device.Device, ranks int) (notes, error) {
	half := int64(ranks) * noteSize
	onGPU, err := dev.Alloc(2*half, device.Private)
	if err != nil {
		return notes{}, err
	}
	onHost, err := dev.Alloc(2*half, device.Staging)
	if err != nil {
		return notes{}, errors.Join(err, onGPU.Free())
	}
	return notes{onGPU, onHost, half}, nil
}

func (n *notes) send(b *batch, peer int) {
	b.send(peer, n.onGPU.Addr().Add(int64(peer)*noteSize), noteSize)
}

func (n *notes) receive(b *batch, peer int) {
	b.receive(peer, n.onGPU.Addr().Add(n.half+int64(peer)*noteSize), noteSize)
}

// announce writes a size for a peer, which upload then takes to the GPU.
func (n *notes) announce(peer int, size int64) {
	binary.LittleEndian.PutUint64(n.onHost.Bytes()[peer*noteSize:], uint64(size))
}

// announced reads a peer's size, once download has brought it to the host.
func (n *notes) announced(peer int) int64 {
	return int64(binary.LittleEndian.Uint64(n.onHost.Bytes()[n.half:][peer*noteSize:]))
}

func (n *notes) upload() device.Copy {
	return device.Copy{To: n.onGPU.Addr(), From: n.onHost.Addr(), Size: n.half}
}

func (n *notes) download() device.Copy {
	return device.Copy{To: n.onHost.Addr().Add(n.half), From: n.onGPU.Addr().Add(n.half), Size: n.half}
}

func (n *notes) free() error { return errors.Join(n.onHost.Free(), n.onGPU.Free()) }
