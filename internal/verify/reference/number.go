package reference

import "math"

const (
	signBF16 = 0x8000
	signE4M3 = 0x80
	maxE4M3  = 448
	nanE4M3  = 0x7f
)

// FromBF16 widens BF16 bits, exactly.
func FromBF16(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

// toBF16 rounds to nearest even.
func toBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// toE4M3 rounds to nearest even and saturates. Each power of two from 2^-6 up
// is cut into 8 steps, and the lowest one's steps go on down to zero.
func toE4M3(x float32) byte {
	magnitude := math.Abs(float64(x))
	if magnitude > maxE4M3 {
		magnitude = maxE4M3
	}
	exponent := max(int(math.Float64bits(magnitude)>>52)-1023, -6)
	steps := int(math.RoundToEven(magnitude * pow2(3-exponent)))
	return byte((exponent+6)*8+steps) | byte(math.Float32bits(x)>>24)&signE4M3
}

var fromE4M3 = func() (values [256]float32) {
	for code := range signE4M3 {
		exponent, steps := code/8-7, code%8+8
		if code < 8 {
			exponent = -6
			steps = code
		}
		values[code] = float32(float64(steps) * pow2(exponent-3))
		values[code|signE4M3] = -values[code]
	}
	values[nanE4M3], values[nanE4M3|signE4M3] = float32(math.NaN()), float32(math.NaN())
	return values
}()

func pow2(exponent int) float64 { return math.Float64frombits(uint64(exponent+1023) << 52) }

func ceilPow2(x float32) float32 {
	fraction, exponent := math.Frexp(float64(x))
	if fraction == 0.5 {
		return x
	}
	return float32(pow2(exponent))
}

// fma is a×b+c rounded once. The product is exact in float64 but the sum may
// not be, and rounding it twice can turn a near tie into a tie. So an inexact
// sum is first moved to its odd neighbour, which is never a tie.
func fma(a, b, c float32) float32 {
	product, addend := float64(float64(a)*float64(b)), float64(c)
	sum := product + addend
	taken := sum - product
	if lost := (product - (sum - taken)) + (addend - taken); lost != 0 && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}
