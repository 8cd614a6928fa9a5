package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"epbench/internal/device"
)

// A step is the kernels of one rank, with rows strewn over two slots of shared
// memory as dispatch and combine use them.
type step struct {
	device   *Device
	scatters [2]device.Scatter
	reduces  [2]device.Reduce
}

func newStep(t testing.TB, d *Device, dtype device.DType, tokens, hidden, fanout int) *step {
	t.Helper()
	layout := device.NewLayout(dtype, hidden)
	random := rand.New(rand.NewPCG(1, 2))
	// Values near 1 as BF16 and as float32: subnormals would slow some CPUs.
	filled := func(size int64, place device.Placement) device.Ptr {
		region, err := d.Alloc(size, place)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = region.Free() })
		for i, bytes := 0, region.Bytes(); i < len(bytes); i += 2 {
			bytes[i], bytes[i+1] = byte(random.Uint32()), 0x3f
		}
		return region.Addr()
	}
	strewn := func(stride int64) []device.Ptr {
		slot := filled(int64(tokens*fanout)*stride, device.Shared)
		var rows []device.Ptr
		for _, i := range random.Perm(tokens * fanout) {
			rows = append(rows, slot.Add(int64(i)*stride))
		}
		return rows
	}
	input := filled(int64(tokens)*layout.WideStride, device.Private)
	output := filled(int64(tokens)*layout.WideStride, device.Private)
	weights := filled(int64(4*tokens*fanout), device.Private)
	s := &step{device: d}
	for slot := range 2 {
		s.scatters[slot] = device.Scatter{Layout: layout, Tokens: input, Fanout: fanout, Rows: strewn(layout.PackedStride)}
		s.reduces[slot] = device.Reduce{Layout: layout, Fanout: fanout, Rows: strewn(layout.WideStride), Weights: weights, Out: output}
	}
	return s
}

func (s *step) scatter(i int) error { return s.device.Scatter(&s.scatters[i%2]) }
func (s *step) reduce(i int) error  { return s.device.Reduce(&s.reduces[i%2]) }

func (s *step) both(i int) error {
	if err := s.scatter(i); err != nil {
		return err
	}
	return s.reduce(i)
}

func (s *step) packedBytes() int64 {
	return int64(len(s.scatters[0].Rows)) * s.scatters[0].Layout.PackedStride
}

func (s *step) wideBytes() int64 {
	return int64(len(s.reduces[0].Rows)) * s.reduces[0].Layout.WideStride
}

func measure(b *testing.B, bytes int64, kernel func(int) error) {
	b.Helper()
	b.SetBytes(bytes)
	for i := 0; b.Loop(); i++ {
		if err := kernel(i); err != nil {
			b.Fatal(err)
		}
	}
}

// eachShape runs DeepSeek-V3's shape on each kernel set.
func eachShape(b *testing.B, dtype device.DType, run func(*testing.B, *step)) {
	b.Helper()
	for _, kernels := range usableKernels() {
		for _, tokens := range []int{1, 128} {
			b.Run(fmt.Sprintf("simd=%s/tokens=%d", kernels.name, tokens), func(b *testing.B) {
				run(b, newStep(b, openWith(b, kernels.name), dtype, tokens, 7168, 8))
			})
		}
	}
}

func BenchmarkScatter(b *testing.B) {
	for _, dtype := range device.KernelDTypes {
		b.Run("dtype="+dtype.String(), func(b *testing.B) {
			eachShape(b, dtype, func(b *testing.B, s *step) { measure(b, s.packedBytes(), s.scatter) })
		})
	}
}

func BenchmarkReduce(b *testing.B) {
	eachShape(b, device.FP8, func(b *testing.B, s *step) { measure(b, s.wideBytes(), s.reduce) })
}

// BenchmarkStep has each kernel evict the other's rows, as they do in use.
func BenchmarkStep(b *testing.B) {
	eachShape(b, device.FP8, func(b *testing.B, s *step) { measure(b, s.packedBytes()+s.wideBytes(), s.both) })
}

// BenchmarkStreaming is the evidence for streamingBytes.
func BenchmarkStreaming(b *testing.B) {
	for _, tokens := range []int{8, 16, 32, 48, 64, 128, 512} {
		for _, from := range []int64{math.MaxInt64, 0} {
			b.Run(fmt.Sprintf("tokens=%d/stream=%t", tokens, from == 0), func(b *testing.B) {
				s := newStep(b, openWith(b, ""), device.FP8, tokens, 7168, 8)
				s.device.streamFrom = from
				measure(b, s.packedBytes()+s.wideBytes(), s.both)
			})
		}
	}
}
