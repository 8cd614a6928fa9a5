package devicetest

import (
	"fmt"
	"math"
	"slices"

	"epbench/internal/device"
)

// checkReduce compares each token's sum with want's, and sees that nothing was
// stored outside the output.
func (r *rig) checkReduce(s shape, tokens [][]term, want func(terms []term) []uint16) {
	r.t.Helper()
	defer r.freeAll()
	layout := device.NewLayout(device.FP8, s.hidden)
	terms := slices.Concat(tokens...)
	places := r.random.Perm(len(terms))
	strewn := make([][]uint16, len(terms))
	for i, place := range places {
		strewn[place] = terms[i].row
	}
	input := r.newArena(strewn, layout.WideStride, s.guard, s.guard, device.Shared)
	output := r.newArena(make([][]uint16, s.tokens), layout.WideStride, s.guard, 0, device.Private)
	rows, weights := make([]device.Ptr, len(terms)), make([]float32, len(terms))
	for i, term := range terms {
		weights[i] = float32(math.NaN()) // a skipped pick's weight must not matter
		if term.row != nil {
			rows[i], weights[i] = input.addr(places[i]), term.weight
		}
	}

	r.must(r.device.Reduce(&device.Reduce{
		Layout: layout, Fanout: s.fanout, Rows: rows,
		Weights: r.upload(device.AsBytes(weights), device.Private).Addr(), Out: output.addr(0),
	}))
	clear(rows) // a device is done with its slices on return
	r.must(r.device.Sync())

	image := r.download(output.region)
	for token, terms := range tokens {
		r.expectBytes(fmt.Sprintf("%v: token %d", s, token), output.takeRow(image, token)[:2*s.hidden], device.AsBytes(want(terms)))
	}
	r.expectBytes(s.String()+": outside the rows", image, poisoned(output.region.Size()))
}

func (r *rig) checkReduceWithOracle(s shape, tokens [][]term) {
	r.t.Helper()
	r.checkReduce(s, tokens, func(terms []term) []uint16 { return weightedSum(s.hidden, terms) })
}

// knownSums were worked out from the definition, not by the oracle.
var knownSums = []struct {
	x, weights []float32
	sum        uint16
}{
	{[]float32{1, 2}, []float32{0.5, 0.25}, 0x3f80},
	// Ties go to even, and just past one goes up.
	{[]float32{1, 0x1p-8}, []float32{1, 1}, 0x3f80},
	{[]float32{1, 0x3p-8}, []float32{1, 1}, 0x3f82},
	{[]float32{1, 0x1p-8, 0x1p-23}, []float32{1, 1, 1}, 0x3f81},
	// Rows are added in order, in float32.
	{[]float32{0x1p30, 1, -0x1p30}, []float32{1, 1, 1}, 0},
	{[]float32{0x1p30, -0x1p30, 1}, []float32{1, 1, 1}, 0x3f80},
	// Fused: a product rounded on its own would leave 2^-21.
	{[]float32{-3, 3}, []float32{1, 1 + 0x1p-23}, 0x34c0},
	// Rounded once: the second sum is 2^-54 past a float32 tie, which float64 loses.
	{[]float32{1, 65, -1}, []float32{1, 16519105 * 0x1p-54, 1}, 0x3400},
	// The sum starts from +0, but can underflow to -0.
	{[]float32{negativeZero}, []float32{1}, 0},
	{[]float32{-0x1p-133}, []float32{0x1p-30}, 0x8000},
	// Subnormals are kept, and overflow is infinite.
	{[]float32{0x1p-133, 0x1p-126}, []float32{1, 0.5}, 0x0041},
	{[]float32{0x1p127}, []float32{0x1p-149}, 0x3480},
	{[]float32{0xffp120, 0x1p119}, []float32{1, 1}, 0x7f80},
}

func testReduceKnownAnswers(r *rig) {
	for _, hidden := range []int{3, 136} {
		for _, known := range knownSums {
			var terms []term
			for i, x := range exactBF16(known.x) {
				terms = append(terms, term{slices.Repeat([]uint16{x}, hidden), known.weights[i]})
			}
			s := shape{tokens: 1, hidden: hidden, fanout: len(terms), guard: 64}
			r.checkReduce(s, [][]term{terms}, func([]term) []uint16 { return slices.Repeat([]uint16{known.sum}, hidden) })
		}
	}
}

func testReduceEveryValue(r *rig) {
	const hidden = 1280 // divides the number of finite values
	var tokens [][]term
	for row := range slices.Chunk(finiteValues(), hidden) {
		// Times 1.5, every other value is a tie.
		tokens = append(tokens, []term{{row, 1}, {row, 0.5}})
	}
	r.checkReduceWithOracle(shape{tokens: len(tokens), hidden: hidden, fanout: 2, guard: 64}, tokens)
}

func testReduceShapes(r *rig) {
	for _, s := range r.shapes() {
		tokens := make([][]term, s.tokens)
		for token := range tokens {
			exponent := []int{4, 127, 130, 254}[r.random.IntN(4)]
			tokens[token] = make([]term, s.fanout)
			for pick := range tokens[token] {
				if r.random.Float64() >= s.skipped {
					tokens[token][pick] = term{r.randomRow(s.hidden, exponent), 4*r.random.Float32() - 2}
				}
			}
		}
		r.checkReduceWithOracle(s, tokens)
	}
}
