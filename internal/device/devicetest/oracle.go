package devicetest

import (
	"encoding/binary"
	"math"
	"sort"

	"epbench/internal/device"
)

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// nearest finds the code whose value is closest to x, among codes 0 to last
// whose values rise. A tie goes to the even code.
func nearest(x float64, last int, value func(code int) float64) int {
	above := sort.Search(last, func(code int) bool { return value(code) >= x })
	if above == 0 {
		return 0
	}
	middle := (value(above-1) + value(above)) / 2
	if x < middle || x == middle && above%2 == 1 {
		return above - 1
	}
	return above
}

var e4m3Values = func() (values [127]float64) {
	for code := range values {
		exponent, fraction := code/8, float64(code%8)/8
		if exponent == 0 {
			values[code] = math.Ldexp(fraction, -6)
		} else {
			values[code] = math.Ldexp(1+fraction, exponent-7)
		}
	}
	return values
}()

func toE4M3(x float32) byte {
	code := byte(nearest(math.Abs(float64(x)), len(e4m3Values)-1, func(code int) float64 { return e4m3Values[code] }))
	if math.Signbit(float64(x)) {
		code |= 0x80
	}
	return code
}

const bf16Infinity = 0x7f80

func toBF16(x float32) uint16 {
	bits := uint16(nearest(math.Abs(float64(x)), bf16Infinity, func(code int) float64 {
		if code == bf16Infinity {
			return 0x1p128 // where the next value would be, which is how IEEE 754 overflows
		}
		return float64(fromBF16(uint16(code)))
	}))
	if math.Signbit(float64(x)) {
		bits |= 0x8000
	}
	return bits
}

// fma32 rounds x*y+z once. The product is exact in float64. The sum is not, and
// rounding it twice could cross a tie, so an inexact sum is first made odd.
func fma32(x, y, z float32) float32 {
	product, addend := float64(x)*float64(y), float64(z)
	sum := product + addend
	// Knuth's two-sum: exactly what the addition lost.
	kept := sum - product
	lost := (product - (sum - kept)) + (addend - kept)
	if !math.IsInf(sum, 0) && lost != 0 && math.Float64bits(sum)%2 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}

// packed is a packed row without its label and padding.
type packed struct {
	channels, scales []byte
}

func pack(dtype device.DType, token []uint16) packed {
	if dtype == device.BF16 {
		return packed{channels: device.AsBytes(token)}
	}
	var row packed
	for at := 0; at < len(token); at += device.GroupSize {
		codes, scale := quantiseGroup(dtype, token[at:min(at+device.GroupSize, len(token))])
		row.channels = append(row.channels, codes...)
		row.scales = binary.NativeEndian.AppendUint32(row.scales, math.Float32bits(scale))
	}
	return row
}

func quantiseGroup(dtype device.DType, group []uint16) (codes []byte, scale float32) {
	amax := float32(1e-4)
	for _, x := range group {
		amax = max(amax, fromBF16(x), -fromBF16(x))
	}
	scale = amax * float32(1.0/448)
	if dtype == device.FP8Pow2 {
		power := float32(0x1p-30)
		for power < scale {
			power *= 2
		}
		scale = power
	}
	for _, x := range group {
		if dtype == device.FP8Pow2 {
			codes = append(codes, toE4M3(fromBF16(x)/scale))
		} else {
			codes = append(codes, toE4M3(fromBF16(x)*(448/amax)))
		}
	}
	return codes, scale
}

// A term is one row of a weighted sum. One with no row is skipped.
type term struct {
	row    []uint16
	weight float32
}

func weightedSum(hidden int, terms []term) []uint16 {
	out := make([]uint16, hidden)
	for i := range out {
		var sum float32
		for _, term := range terms {
			if term.row != nil {
				sum = fma32(fromBF16(term.row[i]), term.weight, sum)
			}
		}
		out[i] = toBF16(sum)
	}
	return out
}
