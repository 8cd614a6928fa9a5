package workload

import "math/rand/v2"

// Token fills row with a token's BF16 bits. Each generation is a fresh payload.
func (w Workload) Token(row []uint16, generation, rank, token int) {
	fill(row, w.stream(tokenStream, generation, rank, token))
}

// KnownOutput fills row with what stands in for the output of a rank's experts
// during timed steps, when no expert runs.
func (w Workload) KnownOutput(row []uint16, rank int, index int64) {
	fill(row, w.stream(outputStream, rank, int(index)))
}

// fill varies the magnitude from one stretch of channels to the next, so that
// scales differ, and some stretches reach FP8's subnormals or the floor of amax.
func fill(row []uint16, rng *rand.PCG) {
	const (
		stretch         = 128
		signAndFraction = 0x807f
		exponentOfOne   = 127
	)
	for ; len(row) > 0; row = row[min(stretch, len(row)):] {
		bits := rng.Uint64()
		top, spread := exponentOfOne-4+uint16(bits&7), uint16(3)
		switch bits >> 3 & 31 {
		case 0:
			top -= 18
		case 1, 2, 3, 4:
			spread = 31
		}
		for i := range row[:min(stretch, len(row))] {
			if i%4 == 0 {
				bits = rng.Uint64()
			}
			draw := uint16(bits)
			row[i] = draw&signAndFraction | (top-draw>>7&spread)<<7
			bits >>= 16
		}
	}
}
