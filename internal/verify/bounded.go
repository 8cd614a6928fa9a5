package verify

import (
	"math"

	"epbench/internal/engine"
	"epbench/internal/verify/reference"
)

// The values of the record's verified.rule.
const (
	// Exact means that every element had to equal the reference, bit for bit.
	Exact = "exact"
	// Bounded means that dispatch had to be exact. A combined element had to lie within the error that the engine's
	// roundings allow, and to be exact in an added step whose sums need no rounding.
	Bounded = "bounded"
)

// Rule says how combined elements are judged.
func (c *Checker) Rule() string {
	if c.roundings > 0 {
		return Bounded
	}
	return Exact
}

// A bound holds, for each channel of a token, its true sum and the sum of its terms' magnitudes.
type bound struct {
	sum, magnitude []float64
	// share is the error allowed, as a share of the magnitude.
	share float64
}

func newBound(hidden, roundings, topK int) *bound {
	// A rounding changes a value by at most this share of it. Each term may also cost
	// a product and a sum in float32.
	const inBF16, inFloat32 = 0x1p-8, 0x1p-24
	growth := math.Pow(1+inBF16, float64(roundings)) * math.Pow(1+inFloat32, float64(2*topK))
	return &bound{sum: make([]float64, hidden), magnitude: make([]float64, hidden), share: growth - 1}
}

func (b *bound) add(row []uint16, weight float32) {
	for channel, y := range row {
		product := float64(reference.FromBF16(y)) * float64(weight)
		b.sum[channel] += product
		b.magnitude[channel] += math.Abs(product)
	}
}

// allows is false for a NaN.
func (b *bound) allows(channel int, got uint16) bool {
	return math.Abs(float64(reference.FromBF16(got))-b.sum[channel]) <= b.share*b.magnitude[channel]
}

func (b *bound) reset() {
	clear(b.sum)
	clear(b.magnitude)
}

// WithExactSums runs a checked step of a routing, with outputs that are small integers and
// weights of 1 and 1/2. Every partial sum of those fits in BF16, so any order of adding and any
// rounding gives the same result, and the smallest error shows. It is for the Bounded rule.
func (c *Checker) WithExactSums(routing int, step func() error) error {
	arithmetic := c.buffers.(engine.Arithmetic)
	drawn := c.pool.Routings[routing].Weights
	c.exactSums = true
	weights := make([]float32, len(drawn))
	for i, weight := range drawn {
		weights[i] = c.weight(weight)
	}
	if err := arithmetic.SetWeights(routing, weights); err != nil {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	c.exactSums = false
	return arithmetic.SetWeights(routing, drawn)
}

// exactUnits is the largest n for which BF16 holds every integer from 0 to n.
const exactUnits = 256

// weight returns the drawn weight, or its replacement in a step with exact sums.
func (c *Checker) weight(drawn float32) float32 {
	switch {
	case !c.exactSums:
		return drawn
	case 2*c.work.TopK <= exactUnits && math.Float32bits(drawn)&1 == 0:
		return 0.5
	}
	return 1
}

// runExpert sets c.output to what an expert makes of a row.
func (c *Checker) runExpert(row reference.Packed, expert int) {
	row.Expert(c.output, expert)
	if !c.exactSums {
		return
	}
	// The integers come from the usual outputs, so they too depend on the token and the expert.
	// None is zero, so that no term can go missing unseen.
	largest := uint16(max(1, exactUnits/(2*c.work.TopK)))
	const sign = 0x8000
	for i, y := range c.output {
		integer := float32(1 + (y&^sign)%largest)
		c.output[i] = y&sign | uint16(math.Float32bits(integer)>>16)
	}
}
