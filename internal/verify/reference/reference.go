// Package reference is the arithmetic of a step, written plainly. It judges the
// kernels, so it shares no code with them.
//
// Every product is converted to float32 on its own, which stops the compiler
// from fusing it with a neighbouring sum.
package reference

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"epbench/internal/device"
)

const (
	groupSize = 128
	amaxFloor = 1e-4
)

// Packed is a token as it is dispatched.
type Packed struct {
	DType       device.DType
	Channels    []byte    // e4m3 or e2m1 codes, or little-endian BF16
	Scales      []float32 // one for each group, in the two kinds of FP8
	BlockScales []byte    // one for each block, in MXFP8 and NVFP4
}

// NewPacked makes room for one token. It refuses a dtype whose arithmetic is not
// written here, since treating that as another could call wrong data verified.
func NewPacked(dtype device.DType, hidden int) (Packed, error) {
	switch dtype {
	case device.BF16:
		return Packed{DType: dtype, Channels: make([]byte, 2*hidden)}, nil
	case device.FP8, device.FP8Pow2:
		return Packed{DType: dtype, Channels: make([]byte, hidden), Scales: make([]float32, (hidden+groupSize-1)/groupSize)}, nil
	case device.MXFP8:
		return Packed{DType: dtype, Channels: make([]byte, hidden), BlockScales: make([]byte, (hidden+mxBlock-1)/mxBlock)}, nil
	case device.NVFP4:
		return Packed{DType: dtype, Channels: make([]byte, (hidden+1)/2), BlockScales: make([]byte, (hidden+nvBlock-1)/nvBlock)}, nil
	}
	return Packed{}, fmt.Errorf("the reference has no arithmetic for %v, so it cannot be verified", dtype)
}

// ScaleBytes views the scales as they travel.
func (p Packed) ScaleBytes() []byte {
	if p.BlockScales != nil {
		return p.BlockScales
	}
	return device.AsBytes(p.Scales)
}

// Equal reports whether p and q hold the same bits.
func (p Packed) Equal(q Packed) bool {
	return bytes.Equal(p.Channels, q.Channels) && bytes.Equal(p.ScaleBytes(), q.ScaleBytes())
}

// Quantise packs a BF16 token into p.
func (p Packed) Quantise(token []uint16) {
	switch p.DType {
	case device.BF16:
		for i, x := range token {
			binary.LittleEndian.PutUint16(p.Channels[2*i:], x)
		}
	case device.MXFP8:
		p.quantiseMXFP8(token)
	case device.NVFP4:
		p.quantiseNVFP4(token)
	default:
		p.quantiseFP8(token)
	}
}

func (p Packed) quantiseFP8(token []uint16) {
	for g := range p.Scales {
		group := token[g*groupSize : min((g+1)*groupSize, len(token))]
		codes := p.Channels[g*groupSize:]
		amax := float32(amaxFloor)
		for _, x := range group {
			if magnitude := FromBF16(x &^ signBF16); magnitude > amax {
				amax = magnitude
			}
		}
		scale := float32(amax * (float32(1) / maxE4M3))
		if p.DType == device.FP8Pow2 {
			scale = ceilPow2(scale)
			for i, x := range group {
				codes[i] = toE4M3(FromBF16(x) / scale)
			}
		} else {
			gain := maxE4M3 / amax
			for i, x := range group {
				codes[i] = toE4M3(float32(FromBF16(x) * gain))
			}
		}
		p.Scales[g] = scale
	}
}

// Value is what a channel of p stands for.
func (p Packed) Value(channel int) float32 {
	switch {
	case p.DType == device.MXFP8:
		return float32(fromE4M3[p.Channels[channel]] * fromE8M0(p.BlockScales[channel/mxBlock]))
	case p.DType == device.NVFP4:
		return float32(fromE2M1(p.nibble(channel)) * fromE4M3[p.BlockScales[channel/nvBlock]])
	case p.Scales == nil:
		return FromBF16(binary.LittleEndian.Uint16(p.Channels[2*channel:]))
	}
	return float32(fromE4M3[p.Channels[channel]] * p.Scales[channel/groupSize])
}

// Same reports whether p and q hold the same bits for a channel.
func (p Packed) Same(q Packed, channel int) bool {
	switch {
	case p.DType == device.MXFP8:
		return p.Channels[channel] == q.Channels[channel] && p.BlockScales[channel/mxBlock] == q.BlockScales[channel/mxBlock]
	case p.DType == device.NVFP4:
		return p.nibble(channel) == q.nibble(channel) && p.BlockScales[channel/nvBlock] == q.BlockScales[channel/nvBlock]
	case p.Scales == nil:
		return p.Channels[2*channel] == q.Channels[2*channel] && p.Channels[2*channel+1] == q.Channels[2*channel+1]
	}
	group := channel / groupSize
	return p.Channels[channel] == q.Channels[channel] && math.Float32bits(p.Scales[group]) == math.Float32bits(q.Scales[group])
}

// Expert is the stand-in expert. Its gain depends on its id, so a row that
// reaches the wrong one shows.
func (p Packed) Expert(out []uint16, expert int) {
	gain := 1 + float32(expert%61)/64
	for i := range out {
		out[i] = toBF16(float32(p.Value(i) * gain))
	}
}

// A Sum is one token's combine under way, with a value for each channel.
type Sum []float32

// Add adds an expert's output, rounding once.
func (s Sum) Add(row []uint16, weight float32) {
	for i, y := range row[:len(s)] {
		s[i] = fma(FromBF16(y), weight, s[i])
	}
}

// Finish rounds the sum into out, and starts the next from zero.
func (s Sum) Finish(out []uint16) {
	for i, acc := range s {
		out[i] = toBF16(acc)
	}
	clear(s)
}
