package verbs

import (
	"errors"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/testenv"
	"epbench/internal/transport"
)

type pair struct{ transport.Group }

func (pair) Size() int      { return 2 }
func (pair) Working() error { return nil }

// A refusedGPU exports descriptors that are no DMA-BUFs.
type refusedGPU struct {
	device.Device
	exported []int
}

func (g *refusedGPU) ExportDMABuf(*device.Region) (int, int64, error) {
	descriptor, err := unix.MemfdCreate("not-dma-buf", 0)
	g.exported = append(g.exported, descriptor)
	return descriptor, 0, err
}

var must = testenv.Must

// The memory is the host's whatever it claims, so it registers as peermem would.
func TestDeviceMemoryTakesDMABufAndThenPeerMem(t *testing.T) {
	paths := []Path{{Device: testenv.RDMADevice(t)}}
	host, err := cpu.Open()
	must(t, err)
	memory, err := host.Alloc(5000, device.Private)
	must(t, err)
	for _, c := range []struct {
		kind            device.Kind
		dmaBuf, peerMem bool
		exports         int
		way, failure    string
	}{
		{device.Host, true, true, 0, "", ""},
		{device.GPU, true, true, 1, ViaPeerMem, ""},
		{device.GPU, false, true, 0, ViaPeerMem, ""},
		{device.GPU, true, false, 1, "", `^by DMA-BUF: \w+: .*; nvidia-peermem is not loaded$`},
	} {
		gpu, notes := &refusedGPU{Device: host}, &Notes{}
		w, err := Open(transport.Env{Group: pair{}, Device: gpu, Peers: []int{1}},
			Options{Sysfs: "/sys", PathsTo: func(int) []Path { return paths }, DMABuf: c.dmaBuf, PeerMem: c.peerMem, Notes: notes})
		must(t, err)
		release, err := w.Register(transport.Registration{Region: device.NewRegion(c.kind, memory.Addr(), memory.Size(), nil, nil)})
		if (err != nil) != (c.failure != "") || err != nil && !regexp.MustCompile(c.failure).MatchString(err.Error()) ||
			len(gpu.exported) != c.exports || notes.GPUDirect != c.way {
			t.Errorf("%+v: got %v, %d exports and %q", c, err, len(gpu.exported), notes.GPUDirect)
		}
		for _, descriptor := range gpu.exported {
			if !errors.Is(unix.Close(descriptor), unix.EBADF) {
				t.Errorf("%+v: the descriptor was left open", c)
			}
		}
		if err == nil {
			must(t, release())
		}
		must(t, w.Close())
	}
}
