package cpu

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"epbench/internal/device"
	"epbench/internal/testenv"
)

const (
	bf16One   = 0x3f80
	bf16Three = 0x4040
	e4m3Max   = 0x7e
)

var must = testenv.Must

// fenced returns size bytes that end where an inaccessible page begins.
func fenced(t *testing.T, d *Device, size int64) device.Ptr {
	t.Helper()
	page := int64(os.Getpagesize())
	end := device.AlignUp(size, page)
	region, err := d.Alloc(end+page, device.Private)
	must(t, err)
	t.Cleanup(func() { must(t, region.Free()) })
	must(t, unix.Mprotect(region.Bytes()[end:], unix.PROT_NONE))
	return region.Addr().Add(end - size)
}

// checkLastToken runs both kernels on tokens of which only the last has a row.
// A load or store past any buffer's end faults.
func checkLastToken(t *testing.T, d *Device, layout device.Layout, tokens int64) {
	t.Helper()
	hidden, last := layout.Hidden, (tokens-1)*layout.WideStride
	input, output := fenced(t, d, tokens*layout.WideStride), fenced(t, d, tokens*layout.WideStride)
	row, weights := fenced(t, d, layout.PackedStride), fenced(t, d, 4*tokens)
	ones := device.AsBytes(slices.Repeat([]uint16{bf16One}, int(hidden)))
	must(t, d.Write(input.Add(last), ones))
	must(t, d.Write(weights.Add(4*(tokens-1)), device.AsBytes([]float32{3})))
	rows := make([]device.Ptr, tokens)

	rows[tokens-1] = row
	must(t, d.Scatter(&device.Scatter{Layout: layout, Tokens: input, Fanout: 1, Rows: rows}))
	channels, scales := ones, []float32(nil)
	if layout.DType == device.FP8 {
		channels, scales = bytes.Repeat([]byte{e4m3Max}, int(hidden)), slices.Repeat([]float32{1.0 / 448}, int(layout.Groups()))
	}
	got := row.HostBytes(layout.PackedStride)
	if !bytes.HasPrefix(got, channels) || !bytes.HasPrefix(got[layout.ScalesAt:], device.AsBytes(scales)) {
		t.Errorf("%s: wrong packed row for %+v", d.kernels.name, layout)
	}

	rows[tokens-1] = input.Add(last)
	must(t, d.Reduce(&device.Reduce{Layout: layout, Fanout: 1, Rows: rows, Weights: weights, Out: output}))
	if !bytes.Equal(output.Add(last).HostBytes(2*hidden), device.AsBytes(slices.Repeat([]uint16{bf16Three}, int(hidden)))) {
		t.Errorf("%s: wrong sum for %+v", d.kernels.name, layout)
	}
}

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	for _, kernels := range usableKernels() {
		d := openWith(t, kernels.name)
		for _, hidden := range []int{1, 8, 63, 64, 72, 128, 129, 1024, 1<<20 - 1, 1 << 20} {
			checkLastToken(t, d, device.NewLayout(device.FP8, hidden), 1)
			checkLastToken(t, d, device.NewLayout(device.BF16, hidden), 2)
		}
	}
}

// A stretched stride reaches past 4 GiB while touching only a few pages.
func TestOffsetsPassFourGiB(t *testing.T) {
	layout := device.NewLayout(device.FP8, 200)
	layout.WideStride = 1<<31 + 64
	checkLastToken(t, openWith(t, ""), layout, 3)
}
