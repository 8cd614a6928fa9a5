package reference

import (
	"fmt"
	"math"
	"testing"

	"epbench/internal/device"
)

func TestE2M1RoundsTiesToEven(t *testing.T) {
	for x, want := range map[float32]float32{
		0.25: 0, 0.26: 0.5, 0.75: 1, 1.25: 1, 1.26: 1.5, 1.75: 2, 2.5: 2, 2.6: 3, 3.5: 4, 5: 4, 5.1: 6, 100: 6,
	} {
		if got, negated := fromE2M1(toE2M1(x)), fromE2M1(toE2M1(-x)); got != want || negated != -want {
			t.Errorf("±%g became %g and %g, want ±%g", x, got, negated, want)
		}
	}
}

// Each token has a whole block that starts with some values, and then a short one.
func TestBlockFormats(t *testing.T) {
	for _, test := range []struct {
		dtype       device.DType
		block       int
		first, last []float32
		want        string // the first two and the last two bytes of channels, the scales, and the values
	}{
		// 1.9375 × 2^8 is past 448, which the specification's scale allows.
		{device.MXFP8, 32, []float32{1.9375, -0.5}, []float32{0, 0}, "7ef0 0000 7700 [1.75 -0.5 0 0]"},
		{device.MXFP8, 32, []float32{256, 0x1p-9}, []float32{-3, 1}, "7801 fc70 7f78 [256 0.001953125 -3 1]"},
		{device.NVFP4, 16, []float32{12, -1, 5}, []float32{0.75, 0, -0.375}, "9704 070d 4020 [12 -1 4 0.75 0 -0.375]"},
		// The least scale is 2^-6, and the greatest 448.
		{device.NVFP4, 16, []float32{0x1p-7, 0x1p-9}, []float32{8192, 448, 0}, "0100 2700 087e [0.0078125 0 2688 448 0]"},
	} {
		token := make([]float32, test.block)
		copy(token, test.first)
		p := quantised(test.dtype, append(token, test.last...)...)
		var values []float32
		for channel := range test.block + len(test.last) {
			if channel < len(test.first) || channel >= test.block {
				values = append(values, p.Value(channel))
			}
		}
		if got := fmt.Sprintf("%x %x %x %v", p.Channels[:2], p.Channels[len(p.Channels)-2:], p.ScaleBytes(), values); got != test.want {
			t.Errorf("%v of %v and %v: got %s, want %s", test.dtype, test.first, test.last, got, test.want)
		}
	}
}

func TestAWrongBitOfABlockIsPlaced(t *testing.T) {
	for dtype, wantChannel := range map[device.DType]int{device.MXFP8: 1, device.NVFP4: 3} {
		token := make([]float32, 40)
		good := quantised(dtype, token...)
		wrongChannels := func(bad Packed) (channels []int) {
			for channel := range token {
				if !good.Same(bad, channel) {
					channels = append(channels, channel)
				}
			}
			return channels
		}
		bad := quantised(dtype, token...)
		bad.Channels[1] ^= 0x10
		if got := wrongChannels(bad); len(got) != 1 || got[0] != wantChannel || good.Equal(bad) {
			t.Errorf("%v: a wrong code shows in the channels %v", dtype, got)
		}
		bad = quantised(dtype, token...)
		bad.BlockScales[len(bad.BlockScales)-1] = 0xff
		if got := wrongChannels(bad); len(got) != 8 || got[0] != 32 || good.Equal(bad) || !math.IsNaN(float64(bad.Value(39))) {
			t.Errorf("%v: a poisoned scale shows in the channels %v", dtype, got)
		}
	}
}
