package devicetest

import (
	"bytes"
	"fmt"

	"epbench/internal/device"
)

// poison fills padding and guards. It is NaN as e4m3, BF16 and float32.
const poison = 0xff

func poisoned(size int64) []byte { return bytes.Repeat([]byte{poison}, int(size)) }

// A shape sizes one launch.
type shape struct {
	tokens, hidden, fanout int
	skipped                float64 // the share of addresses that are 0
	guard                  int64   // bytes around each row; 16 takes rows off their cache lines
}

func (s shape) String() string {
	return fmt.Sprintf("%d tokens of %d, fanout %d, guard %d", s.tokens, s.hidden, s.fanout, s.guard)
}

// shapes sit on either side of each vector, line, group and change of stride,
// and then anywhere.
func (r *rig) shapes() []shape {
	shapes := []shape{
		{tokens: 2, hidden: 7168, fanout: 3, guard: 64},
		{tokens: 2, hidden: 1024, fanout: 3, guard: 16},
		{tokens: 2, hidden: 72, fanout: 256, guard: 64},
		{tokens: 2, hidden: 130, fanout: 256, skipped: 0.95, guard: 16},
		{tokens: 3, hidden: 130, fanout: 2, skipped: 1, guard: 64},
		{tokens: 300, hidden: 8, fanout: 1, guard: 16},
	}
	for _, hidden := range []int{1, 2, 7, 8, 9, 15, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 513, 1025, 2880} {
		shapes = append(shapes, shape{tokens: 2, hidden: hidden, fanout: 3, skipped: 0.2, guard: 64})
	}
	for range 12 {
		shapes = append(shapes, shape{
			tokens: 1 + r.random.IntN(5), hidden: 1 + r.random.IntN(1200), fanout: 1 + r.random.IntN(9),
			skipped: r.random.Float64() / 2, guard: 16 << r.random.IntN(3),
		})
	}
	return shapes
}

// randomRow draws either sign from the binades below a given biased exponent,
// enough of them to reach e4m3's subnormals and zero.
func (r *rig) randomRow(hidden, exponent int) []uint16 {
	row := make([]uint16, hidden)
	for i := range row {
		binade := max(0, exponent-r.random.IntN(1+r.random.IntN(24)))
		row[i] = uint16(r.random.Uint32())&0x807f | uint16(binade)<<7
	}
	return row
}

// finiteValues lists every finite BF16 value, by rising magnitude.
func finiteValues() []uint16 {
	var values []uint16
	for bits := range uint16(bf16Infinity) {
		values = append(values, bits, bits|0x8000)
	}
	return values
}

// An arena is rows in device memory, with poison in and around them.
type arena struct {
	region        *device.Region
	stride, guard int64
	gap           int64 // between rows
}

// newArena stores rows, which may be short or nil, with gap bytes between them
// and guard bytes at both ends.
func (r *rig) newArena(rows [][]uint16, stride, guard, gap int64, place device.Placement) arena {
	r.t.Helper()
	a := arena{stride: stride, guard: guard, gap: gap}
	image := poisoned(a.offset(len(rows)) + guard)
	for i, row := range rows {
		copy(image[a.offset(i):], device.AsBytes(row))
	}
	a.region = r.upload(image, place)
	return a
}

func (a arena) offset(row int) int64    { return a.guard + int64(row)*(a.stride+a.gap) }
func (a arena) addr(row int) device.Ptr { return a.region.Addr().Add(a.offset(row)) }

// takeRow moves a row out of an image of the arena, and leaves poison, so that
// whatever else remains was stored out of bounds.
func (a arena) takeRow(image []byte, row int) []byte {
	inPlace := image[a.offset(row):][:a.stride]
	taken := bytes.Clone(inPlace)
	copy(inPlace, poisoned(a.stride))
	return taken
}
