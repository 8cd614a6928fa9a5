package cuda

import (
	"encoding/binary"
	"slices"
	"testing"

	"epbench/internal/device"
)

// Launches with no Sync between them fill the pinned memory for tables, and
// then outgrow it.
func testQueuedTables(t *testing.T) {
	d := open(t)
	lengths := []int{1, 60000, 60000, 60000, 3, 200000, 1}
	data := randomBytes(len(lengths))
	from, to := upload(t, d, data, device.Private), upload(t, d, make([]byte, len(data)), device.Private)
	for i, length := range lengths {
		copies := make([]device.Copy, length)
		copies[length-1] = device.Copy{To: to.Addr().Add(int64(i)), From: from.Addr().Add(int64(i)), Size: 1}
		must(t, d.Copy(copies))
	}
	expectBytes(t, d, to.Addr(), data)
}

func testCopyAlignments(t *testing.T) {
	d := open(t)
	data := randomBytes(3<<20 + 64)
	want := make([]byte, 16<<20)
	from, to := upload(t, d, data, device.Staging), upload(t, d, want, device.Shared)

	var copies []device.Copy
	var at int64
	add := func(toOffset, fromOffset, size int64) {
		at = device.AlignUp(at+1, 16) + toOffset
		copies = append(copies, device.Copy{To: to.Addr().Add(at), From: from.Addr().Add(fromOffset), Size: size})
		at += int64(copy(want[at:], data[fromOffset:][:size]))
	}
	for offsets := range int64(16 * 16) {
		for _, size := range []int64{0, 1, 5, 16, 33, 8191, 8192, 8193} {
			add(offsets/16, offsets%16, size)
		}
	}
	add(0, 0, 3<<20)
	add(5, 5, 3<<20+7)
	must(t, d.Copy(copies))
	expectBytes(t, d, to.Addr(), want)
}

// Tokens lie 2 GiB apart, so that the third is past what 32 bits can count.
func testFarOffsets(t *testing.T) {
	const tokens, hidden, apart = 3, 16, 1 << 31
	d := open(t)
	wide := alloc(t, d, (tokens-1)*apart+2*hidden, device.Private).Addr()
	weights := upload(t, d, device.AsBytes([]float32{1, 2, 4}), device.Private)
	ones := upload(t, d, device.AsBytes(slices.Repeat([]uint16{0x3f80}, hidden)), device.Private).Addr()

	layout := device.NewLayout(device.FP8Pow2, hidden)
	layout.WideStride = apart
	must(t, d.Reduce(&device.Reduce{Layout: layout, Fanout: 1, Rows: []device.Ptr{ones, ones, ones}, Weights: weights.Addr(), Out: wide}))
	expectBytes(t, d, wide.Add(2*apart), device.AsBytes([]uint16{0x4080}))

	row := alloc(t, d, layout.PackedStride, device.Private).Addr()
	must(t, d.Scatter(&device.Scatter{Layout: layout, Tokens: wide, Fanout: 1, Rows: []device.Ptr{0, 0, row}}))
	expectBytes(t, d, row.Add(layout.ScalesAt), device.AsBytes([]float32{4.0 / 256}))
}

func testMillionTokens(t *testing.T) {
	const tokens = 1<<20 + 1
	d := open(t)
	scatter, _ := newStep(t, d, tokens, 1, 1)
	must(t, d.Scatter(scatter))
	first := slices.Min(scatter.Rows)
	slab := download(t, d, first, tokens*scatter.Layout.PackedStride)
	for token, row := range scatter.Rows {
		if label := binary.LittleEndian.Uint32(slab[row.Add(scatter.Layout.LabelAt)-first:]); label != uint32(token) {
			t.Fatalf("token %d is labelled %d", token, label)
		}
	}
}

// Poison is NaN, and must not turn into a plausible number.
func testNaNSurvivesReduce(t *testing.T) {
	d := open(t)
	_, reduce := newStep(t, d, 1, 1, 1)
	must(t, d.Write(reduce.Rows[0], []byte{0xff, 0xff}))
	must(t, d.Reduce(reduce))
	expectBytes(t, d, reduce.Out, device.AsBytes([]uint16{0x7fff}))
}

// The suite pads with NaN, which a GPU's maximum passes over anyway.
func testPaddingStaysOutOfScales(t *testing.T) {
	const value448, huge = 0x43e0, 0x7f00
	d := open(t)
	for hidden := 1; hidden <= 17; hidden++ {
		scatter, _ := newStep(t, d, 1, hidden, 1)
		token := slices.Repeat([]uint16{huge}, int(scatter.Layout.WideStride/2))
		copy(token, slices.Repeat([]uint16{value448}, hidden))
		must(t, d.Write(scatter.Tokens, device.AsBytes(token)))
		must(t, d.Scatter(scatter))
		expectBytes(t, d, scatter.Rows[0].Add(scatter.Layout.ScalesAt), device.AsBytes([]float32{1}))
	}
}
