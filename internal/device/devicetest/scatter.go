package devicetest

import (
	"fmt"
	"math"
	"slices"

	"epbench/internal/device"
)

// checkScatter compares each stored row with want's for its token, and sees
// that nothing else was stored.
func (r *rig) checkScatter(dtype device.DType, s shape, tokens [][]uint16, want func(token []uint16) packed) {
	r.t.Helper()
	defer r.freeAll()
	const source, stamp = 0x01020304, 0xf1f2f3f4
	layout := device.NewLayout(dtype, s.hidden)
	name := fmt.Sprintf("%s, %v", device.DTypeNames[dtype], s)
	input := r.newArena(tokens, layout.WideStride, s.guard, 0, device.Private)
	output := r.newArena(make([][]uint16, s.tokens*s.fanout), layout.PackedStride, s.guard, s.guard, device.Shared)
	places := r.random.Perm(s.tokens * s.fanout)
	rows := make([]device.Ptr, len(places))
	for i, place := range places {
		if r.random.Float64() >= s.skipped {
			rows[i] = output.addr(place)
		}
	}

	lent := slices.Clone(rows)
	r.must(r.device.Scatter(&device.Scatter{
		Layout: layout, Tokens: input.addr(0), Fanout: s.fanout, Rows: lent, Source: source, Stamp: stamp,
	}))
	clear(lent) // a device is done with its slices on return
	r.must(r.device.Sync())

	image := r.download(output.region)
	for token, x := range tokens {
		wanted := want(x)
		for pick := range s.fanout {
			i := token*s.fanout + pick
			if rows[i] == 0 {
				continue
			}
			row, where := output.takeRow(image, places[i]), fmt.Sprintf("%s: token %d, pick %d: ", name, token, pick)
			r.expectBytes(where+"scales", row[layout.ScalesAt:][:len(wanted.scales)], wanted.scales)
			r.expectBytes(where+"channels", row[:len(wanted.channels)], wanted.channels)
			label := device.AsBytes([]uint32{uint32(token), uint32(pick), source, stamp})
			r.expectBytes(where+"label", row[layout.LabelAt:][:device.LabelSize], label)
		}
	}
	r.expectBytes(name+": outside the rows", image, poisoned(output.region.Size()))
}

func (r *rig) checkScatterWithOracle(dtype device.DType, s shape, tokens [][]uint16) {
	r.t.Helper()
	r.checkScatter(dtype, s, tokens, func(token []uint16) packed { return pack(dtype, token) })
}

// checkGroups scatters whole groups, eight to a token.
func (r *rig) checkGroups(dtype device.DType, channels []uint16) {
	r.t.Helper()
	const hidden = 8 * device.GroupSize
	tokens := slices.Collect(slices.Chunk(append(channels, make([]uint16, -len(channels)&(hidden-1))...), hidden))
	r.checkScatterWithOracle(dtype, shape{tokens: len(tokens), hidden: hidden, fanout: 1, guard: 64}, tokens)
}

// knownGroups were worked out from the format's definition, not by the oracle.
var knownGroups = []struct {
	dtype device.DType
	x     []float32
	codes []byte
	scale float32
}{
	// Signs, zeros, and the ends of the normal and subnormal ranges.
	{device.FP8, []float32{448, -448, 1, 0, negativeZero, 0x1p-6, 0x7p-9, 0x1p-9}, []byte{0x7e, 0xfe, 0x38, 0, 0x80, 8, 7, 1}, 1},
	// Ties go to the even code: among normals, among subnormals, and up into the next binade.
	{device.FP8, []float32{448, 17, 19, 432, 0x1p-10, -0x1p-10, 0x3p-10, 0xfp-10, 31}, []byte{0x7e, 0x58, 0x5a, 0x7e, 0, 0x80, 2, 8, 0x60}, 1},
	{device.FP8, []float32{-7, 1}, []byte{0xfe, 0x68}, 0x1p-6},
	// amax has a floor: 2^-14 is scaled by 448/1e-4 to 273.4.
	{device.FP8, []float32{0x1p-14, 0}, []byte{0x79, 0}, float32(1e-4) * float32(1.0/448)},
	{device.FP8Pow2, []float32{448, 1}, []byte{0x7e, 0x38}, 1},
	{device.FP8Pow2, []float32{450, 1}, []byte{0x76, 0x30}, 2},
	{device.FP8Pow2, []float32{0}, []byte{0}, 0x1p-22},
	{device.FP8Pow2, []float32{-0xffp120, 1}, []byte{0xf8, 0}, 0x1p120},
}

var negativeZero = math.Float32frombits(1 << 31)

func exactBF16(values []float32) []uint16 {
	var row []uint16
	for _, value := range values {
		row = append(row, uint16(math.Float32bits(value)>>16))
	}
	return row
}

func testScatterKnownAnswers(r *rig) {
	for _, known := range knownGroups {
		want := packed{known.codes, device.AsBytes([]float32{known.scale})}
		s := shape{tokens: 1, hidden: len(known.x), fanout: 1, guard: 64}
		r.checkScatter(known.dtype, s, [][]uint16{exactBF16(known.x)}, func([]uint16) packed { return want })
	}
}

func testScatterEveryValue(r *rig) {
	// Beside its neighbours a value lands near 448. Under a larger amax it lands
	// lower, and under 448 itself it is rounded just as it stands.
	var channels []uint16
	for values := range slices.Chunk(finiteValues(), device.GroupSize-1) {
		amax := min(values[len(values)-1]&0x7fff+uint16(r.random.IntN(19<<7)), bf16Infinity-1)
		channels = append(channels, slices.Insert(slices.Clone(values), r.random.IntN(len(values)+1), amax)...)
	}
	channels = append(channels, make([]uint16, -len(channels)&(device.GroupSize-1))...)
	for values := range slices.Chunk(finiteValues()[2*toBF16(0x1p-12):2*toBF16(448)], device.GroupSize-1) {
		channels = append(append(channels, toBF16(448)), values...)
	}
	r.checkGroups(device.FP8, slices.Concat(finiteValues(), channels))
	r.checkGroups(device.FP8Pow2, channels)
	r.checkGroups(device.BF16, finiteValues())
}

// A product is rounded to float32 before it is rounded to e4m3, and the
// multiplier is a true quotient. Only a few pairs of amax and channel tell that
// from a fused or rearranged formula, so this tries every pair of significands.
func testScatterRoundsTwice(r *rig) {
	const one, half = 0x3f80, 0x3f00
	var channels []uint16
	for amax := range uint16(128) {
		channels = append(channels, one+amax)
		for x := uint16(1); x < 128; x++ {
			channels = append(channels, half+x)
		}
	}
	r.checkGroups(device.FP8, channels)
	r.checkGroups(device.FP8Pow2, channels)
}

func testScatterShapes(r *rig) {
	for _, s := range r.shapes() {
		var tokens [][]uint16
		for range s.tokens {
			tokens = append(tokens, r.randomRow(s.hidden, 100+r.random.IntN(155)))
		}
		for _, dtype := range device.KernelDTypes {
			r.checkScatterWithOracle(dtype, s, tokens)
		}
	}
}
