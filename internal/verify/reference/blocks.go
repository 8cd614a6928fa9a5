package reference

import (
	"math"
	"slices"
)

// The block formats have a scale of one byte for a few channels.
const (
	mxBlock = 32
	nvBlock = 16

	biasE8M0 = 127
	nanE8M0  = 0xff
	// topExponentE4M3 is that of the largest power of two in e4m3.
	topExponentE4M3 = 8
	minNormalE4M3   = 1.0 / 64

	signE2M1 = 8
	maxE2M1  = 6
)

// magnitudesE2M1 are by code.
var magnitudesE2M1 = [signE2M1]float32{0, 0.5, 1, 1.5, 2, 3, 4, maxE2M1}

// toE2M1 rounds to nearest even and saturates.
func toE2M1(x float32) byte {
	magnitude := float32(math.Abs(float64(x)))
	var code byte
	for ; code < signE2M1-1; code++ {
		midpoint := (magnitudesE2M1[code] + magnitudesE2M1[code+1]) / 2
		if magnitude < midpoint || magnitude == midpoint && code%2 == 0 {
			break
		}
	}
	if math.Signbit(float64(x)) {
		code |= signE2M1
	}
	return code
}

func fromE2M1(code byte) float32 {
	if code&signE2M1 != 0 {
		return -magnitudesE2M1[code&^signE2M1]
	}
	return magnitudesE2M1[code]
}

func fromE8M0(code byte) float32 {
	if code == nanE8M0 {
		return float32(math.NaN())
	}
	return float32(pow2(int(code) - biasE8M0))
}

func amaxOf(block []uint16) (amax float32) {
	for _, x := range block {
		amax = max(amax, FromBF16(x&^signBF16))
	}
	return amax
}

// quantiseMXFP8 follows section 6.3 of the OCP Microscaling specification: the
// scale brings the block's largest exponent to the largest that e4m3 has.
func (p Packed) quantiseMXFP8(token []uint16) {
	for i, block := range slices.Collect(slices.Chunk(token, mxBlock)) {
		// E8M0 is the exponent of a float32, with the same bias.
		exponent := int(math.Float32bits(amaxOf(block)) >> 23)
		p.BlockScales[i] = byte(max(0, exponent-topExponentE4M3))
		scale := fromE8M0(p.BlockScales[i])
		for j, x := range block {
			p.Channels[i*mxBlock+j] = toE4M3(FromBF16(x) / scale)
		}
	}
}

// quantiseNVFP4 takes the scale of the whole tensor to be 1.
func (p Packed) quantiseNVFP4(token []uint16) {
	clear(p.Channels)
	for i, block := range slices.Collect(slices.Chunk(token, nvBlock)) {
		p.BlockScales[i] = toE4M3(max(amaxOf(block)/maxE2M1, minNormalE4M3))
		gain := 1 / fromE4M3[p.BlockScales[i]]
		for j, x := range block {
			channel := i*nvBlock + j
			p.Channels[channel/2] |= toE2M1(float32(FromBF16(x)*gain)) << (channel % 2 * 4)
		}
	}
}

// nibble is a channel's code in NVFP4, where the first of two is in the low half of their byte.
func (p Packed) nibble(channel int) byte { return p.Channels[channel/2] >> (channel % 2 * 4) & 0xf }
