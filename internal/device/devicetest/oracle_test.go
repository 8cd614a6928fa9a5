package devicetest

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"epbench/internal/device"
)

func TestOracleGivesTheKnownAnswers(t *testing.T) {
	for _, known := range knownGroups {
		codes, scale := quantiseGroup(known.dtype, exactBF16(known.x))
		if !bytes.Equal(codes, known.codes) || scale != known.scale {
			t.Errorf("%s of %v: got % x times %v", device.DTypeNames[known.dtype], known.x, codes, scale)
		}
	}
	for _, known := range knownSums {
		var terms []term
		for i, x := range exactBF16(known.x) {
			terms = append(terms, term{[]uint16{x}, known.weights[i]})
		}
		if got := weightedSum(1, terms)[0]; got != known.sum {
			t.Errorf("%v by %v: got %#x, want %#x", known.x, known.weights, got, known.sum)
		}
	}
}

func TestE4M3Saturates(t *testing.T) {
	if toE4M3(1e9) != 0x7e || toE4M3(-465) != 0xfe {
		t.Error("values past 448 must become 448")
	}
}

func TestBF16ValuesRoundToThemselves(t *testing.T) {
	for _, bits := range finiteValues() {
		if got := toBF16(fromBF16(bits)); got != bits {
			t.Fatalf("%#x became %#x", bits, got)
		}
	}
}

func TestFMAAgreesWithExactArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few significant bits make ties common.
	draw := func(exponent int) float32 {
		significand := (1<<23 | random.Uint32N(1<<23)) &^ (1<<random.IntN(24) - 1)
		return float32(math.Ldexp(float64(significand), exponent-23)) * float32(1-2*random.IntN(2))
	}
	exact := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(1000) }
	for range 50_000 {
		xExponent, yExponent := random.IntN(140)-75, random.IntN(140)-75
		x, y := draw(xExponent), draw(yExponent)
		z := draw(min(max(xExponent+yExponent+random.IntN(100)-50, -149), 127))
		sum := exact(x)
		want, _ := sum.Add(sum.Mul(sum, exact(y)), exact(z)).Float32()
		if got := fma32(x, y, z); math.Float32bits(got) != math.Float32bits(want) {
			t.Fatalf("fma(%x, %x, %x) = %x, want %x", x, y, z, got, want)
		}
	}
}
