package reference

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

// nearestE4M3 searches the codes, decoded as the format's definition has it.
func nearestE4M3(x float32) (best byte) {
	magnitude, least := min(math.Abs(float64(x)), 1000), math.Inf(1)
	for code := range byte(nanE4M3) {
		if distance := math.Abs(definedE4M3(code) - magnitude); distance < least || distance == least && code%2 == 0 {
			best, least = code, distance
		}
	}
	if math.Signbit(float64(x)) {
		best |= signE4M3
	}
	return best
}

func definedE4M3(code byte) float64 {
	exponent, fraction := int(code>>3), float64(code&7)/8
	if exponent == 0 {
		return math.Ldexp(fraction, -6)
	}
	return math.Ldexp(1+fraction, exponent-7)
}

func TestFromE4M3(t *testing.T) {
	for code := range byte(nanE4M3) {
		if want := float32(definedE4M3(code)); fromE4M3[code] != want || fromE4M3[code|signE4M3] != -want {
			t.Errorf("%#x is %g, want %g", code, fromE4M3[code], want)
		}
	}
	if !math.IsNaN(float64(fromE4M3[0x7f])) || !math.IsNaN(float64(fromE4M3[0xff])) {
		t.Error("0x7f and 0xff must be NaN")
	}
}

// Every tie is a BF16 value, so these and their neighbours try each boundary.
func TestToE4M3AgainstSearch(t *testing.T) {
	values := []float32{0, math.SmallestNonzeroFloat32, math.MaxFloat32, float32(math.Inf(1))}
	for bits := math.Float32bits(0x1p-12); bits < math.Float32bits(1024); bits += 1 << 16 {
		values = append(values, math.Float32frombits(bits-1), math.Float32frombits(bits), math.Float32frombits(bits+1))
	}
	for _, magnitude := range values {
		for _, x := range []float32{magnitude, -magnitude} {
			if got, want := toE4M3(x), nearestE4M3(x); got != want {
				t.Fatalf("%g gives %#x, want %#x", x, got, want)
			}
		}
	}
}

func TestToBF16(t *testing.T) {
	for bits, want := range map[uint32]uint16{
		0x3f800000: 0x3f80, 0x3f807fff: 0x3f80, 0x3f808001: 0x3f81,
		0x3f808000: 0x3f80, 0x3f818000: 0x3f82, 0xbf818000: 0xbf82, // ties
		0x3fffffff: 0x4000, 0x7f7fffff: 0x7f80, 0x80000000: 0x8000,
	} {
		if got := toBF16(math.Float32frombits(bits)); got != want {
			t.Errorf("%#x gives %#x, want %#x", bits, got, want)
		}
	}
}

func TestCeilPow2(t *testing.T) {
	for x, want := range map[float32]float32{1: 1, 1 + 0x1p-23: 2, 0.75: 1, 0x1p-20: 0x1p-20, 3e-7: 0x1p-21} {
		if got := ceilPow2(x); got != want {
			t.Errorf("%g gives %g, want %g", x, got, want)
		}
	}
}

func exactFMA(a, b, c float32) float32 {
	exact := func(x float32) *big.Float { return new(big.Float).SetPrec(1024).SetFloat64(float64(x)) }
	sum := exact(a)
	rounded, _ := sum.Mul(sum, exact(b)).Add(sum, exact(c)).Float32()
	return rounded
}

func TestFMAAgainstExactArithmetic(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(exponent int) float32 {
		return float32(math.Ldexp((1+rng.Float64())*float64(1-2*rng.IntN(2)), exponent))
	}
	var hard int
	try := func(a, b, c float32) {
		want := exactFMA(a, b, c)
		if got := fma(a, b, c); math.Float32bits(got) != math.Float32bits(want) {
			t.Fatalf("%x × %x + %x gives %x, want %x", a, b, c, got, want)
		}
		if float32(math.FMA(float64(a), float64(b), float64(c))) != want {
			hard++
		}
	}
	for range 10_000 {
		a, b := draw(rng.IntN(20)-10), draw(rng.IntN(20)-10)
		try(a, b, draw(rng.IntN(80)-40))
		try(a, b, -a*b)
		try(draw(-70), draw(-70), draw(-140))
		// A product that is a tie, and an addend too small for float64 to keep.
		try(1.5, 1+float32(2*rng.IntN(1<<20)+1)*0x1p-23, draw(-60))
		// A product just short of half of the addend's last place.
		try(1+0x1p-23, (1-0x1p-23)*0x1p-24, draw(0))
	}
	if hard < 5000 {
		t.Errorf("only %d cases would be wrong if rounded twice", hard)
	}
}
