package trace

import (
	"fmt"
	"io"
	"slices"
	"unsafe"
)

// An array is expert ids, [tokens][layers][topK], as they were stored.
type array struct {
	name         string // where a file has several
	data         io.ReaderAt
	tokens       int64
	layers, topK int

	kind               string // as NumPy spells it: i1 to u8
	bigEndian, fortran bool
	// fused says that the id after the last expert's is SGLang's shared expert, which no token travels to.
	fused bool
}

// newArray takes an array of two dimensions for one layer.
func newArray(data io.ReaderAt, kind string, shape []int64) (*array, error) {
	given := shape
	if len(shape) == 2 {
		shape = []int64{shape[0], 1, shape[1]}
	}
	if len(shape) != 3 {
		return nil, fmt.Errorf("has the shape %.80s, and must be [tokens, layers, top-k] or [tokens, top-k]", fmt.Sprint(given))
	}
	if shape[1] < 1 || shape[1] > maxLayers || shape[2] < 1 || shape[2] > maxTopK {
		return nil, fmt.Errorf("has the shape %v, and must be [tokens, layers, top-k] with 1 to %d layers and a top-k of 1 to %d", given, maxLayers, maxTopK)
	}
	return &array{data: data, kind: kind, tokens: shape[0], layers: int(shape[1]), topK: int(shape[2])}, nil
}

func (a *array) idSize() int      { return int(a.kind[1] - '0') }
func (a *array) tokenSize() int64 { return int64(a.layers * a.topK * a.idSize()) }

// A decoder turns arrays' tokens into checked ids. It keeps its buffers.
type decoder struct {
	Expected
	raw     []uint64 // for its alignment
	columns []int32
}

// decode fills ids with whole tokens from first on, in C order.
func (d *decoder) decode(a *array, first int64, ids []int32) error {
	width, size := a.layers*a.topK, a.idSize()
	tokens := len(ids) / width
	d.raw = slices.Grow(d.raw[:0], len(ids)*size/8+1)
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(d.raw))), len(ids)*size)
	runs, stored := 1, ids
	if a.fortran {
		d.columns = slices.Grow(d.columns[:0], len(ids))
		runs, stored = width, d.columns[:len(ids)]
	}
	for run := range runs {
		length, offset := len(raw)/runs, int64(run)*a.tokens*int64(size)+first*a.tokenSize()/int64(runs)
		if _, err := a.data.ReadAt(raw[run*length:][:length], offset); err != nil {
			return fmt.Errorf("cannot be read to its end: %w", err)
		}
	}
	if a.bigEndian {
		for id := range slices.Chunk(raw, size) {
			slices.Reverse(id)
		}
	}
	if at, id := converters[a.kind](raw, stored, uint64(d.Experts), d.noPickIDs(a)); id != nil {
		token, layer, pick := at/width, at%width/a.topK, at%a.topK
		if a.fortran {
			token, layer, pick = at%tokens, at/tokens%a.layers, at/tokens/a.layers
		}
		return d.outOfRange(a, id, first+int64(token), layer, pick)
	}
	if a.fortran {
		a.transpose(stored, ids)
	}
	return nil
}

// noPickIDs is how many ids after the last expert's stand for no pick.
func (d *decoder) noPickIDs(a *array) uint64 {
	if a.fused {
		return uint64(max(1, d.ZeroExperts))
	}
	return uint64(d.ZeroExperts)
}

func (d *decoder) outOfRange(a *array, id any, token int64, layer, pick int) error {
	hint := ""
	if d.ExpertsAssumed {
		hint = " by default; give --experts or --model"
	}
	return a.explain(fmt.Errorf("expert id %d at token %d, layer %d, pick %d is out of range: there are %d experts%s", id, token, layer, pick, d.Experts, hint))
}

func (a *array) explain(err error) error {
	if a.name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", a.name, err)
}

// transpose goes a few tokens at a time, to stay in the cache.
func (a *array) transpose(columns, rows []int32) {
	const block = 16
	width := a.layers * a.topK
	tokens := len(rows) / width
	for first := 0; first < tokens; first += block {
		for column := range width {
			place := column%a.layers*a.topK + column/a.layers
			for i, id := range columns[column*tokens:][first:min(first+block, tokens)] {
				rows[(first+i)*width+place] = id
			}
		}
	}
}

var converters = map[string]func(raw []byte, ids []int32, experts, noPicks uint64) (int, any){
	"i1": convert[int8], "i2": convert[int16], "i4": convert[int32], "i8": convert[int64],
	"u1": convert[uint8], "u2": convert[uint16], "u4": convert[uint32], "u8": convert[uint64],
}

// convert stops at the first id that is out of range, and returns it.
func convert[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](raw []byte, ids []int32, experts, noPicks uint64) (at int, bad any) {
	for i, id := range unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(raw))), len(ids)) {
		switch {
		case uint64(id) < experts:
			ids[i] = int32(id)
		case id < 0 && int64(id) == NoPick, uint64(id) < experts+noPicks:
			ids[i] = NoPick
		default:
			return i, id
		}
	}
	return 0, nil
}
