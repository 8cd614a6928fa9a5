package reference

import (
	"math"
	"slices"
	"testing"

	"epbench/internal/device"
)

func bf16s(values ...float32) (row []uint16) {
	for _, x := range values {
		row = append(row, uint16(math.Float32bits(x)>>16))
	}
	return row
}

func quantised(dtype device.DType, values ...float32) Packed {
	p, _ := NewPacked(dtype, len(values))
	p.Quantise(bf16s(values...))
	return p
}

func TestQuantise(t *testing.T) {
	const inverse = float32(1) / 448
	floor, three := float32(1e-4), float32(3)
	packed := func(channels []byte, scales []float32) Packed { return Packed{Channels: channels, Scales: scales} }
	for name, c := range map[string]struct{ got, want Packed }{
		"fp8":            {quantised(device.FP8, 1, -3, 0, 1.5), packed([]byte{0x71, 0xfe, 0, 0x76}, []float32{three * inverse})},
		"fp8-pow2":       {quantised(device.FP8Pow2, 1, -3, 0, 1.5), packed([]byte{0x70, 0xfc, 0, 0x74}, []float32{0x1p-7})},
		"bf16":           {quantised(device.BF16, 1, -3), packed([]byte{0x80, 0x3f, 0x40, 0xc0}, nil)},
		"under the amax": {quantised(device.FP8, 0x1p-20), packed([]byte{0x49}, []float32{floor * inverse})},
		"a short last group": {
			quantised(device.FP8Pow2, append(slices.Repeat([]float32{256}, 128), 1)...),
			packed(slices.Repeat([]byte{0x78}, 129), []float32{1, 0x1p-8}),
		},
	} {
		if !slices.Equal(c.got.Channels, c.want.Channels) || !slices.Equal(c.got.Scales, c.want.Scales) {
			t.Errorf("%s: got %x, want %x", name, c.got, c.want)
		}
	}
}

func TestExpertGainRepeatsEvery61(t *testing.T) {
	for _, dtype := range []device.DType{device.FP8Pow2, device.BF16} {
		for expert, gain := range map[int]float32{0: 1, 32: 1.5, 60: 1.9375, 61: 1, 77: 1.25} {
			got := make([]uint16, 2)
			quantised(dtype, 1, -4).Expert(got, expert)
			if want := bf16s(gain, -4*gain); !slices.Equal(got, want) {
				t.Errorf("%s, expert %d: got %x, want %x", device.DTypeNames[dtype], expert, got, want)
			}
		}
	}
}

func TestSumRoundsToBF16OnlyAtTheEnd(t *testing.T) {
	sum, got := make(Sum, 2), make([]uint16, 2)
	sum.Add(bf16s(2, 8), 0.5)
	for range 4 {
		sum.Add(bf16s(0x1p-7, -1), 0.25) // each alone would be rounded away
	}
	if sum.Finish(got); !slices.Equal(got, bf16s(1+0x1p-7, 3)) {
		t.Errorf("got %x", got)
	}
	if sum.Finish(got); !slices.Equal(got, bf16s(0, 0)) {
		t.Errorf("the next sum starts from %x", got)
	}
}

func TestAnUnknownDTypeIsNotVerifiedAsAnother(t *testing.T) {
	if _, err := NewPacked(device.DType(len(device.DTypeNames)), 128); err == nil {
		t.Error("it was accepted")
	}
}
