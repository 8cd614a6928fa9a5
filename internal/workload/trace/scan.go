package trace

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"epbench/internal/device"
)

// idsAtOnce is how many ids are decoded at a time.
const idsAtOnce = 1 << 21

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// scan joins arrays into a trace. It checks every id, and finds the dense layers.
func scan(arrays []*array, expected Expected, progress func()) (*Trace, error) {
	t := &Trace{Facts: Facts{Experts: expected.Experts, TopK: arrays[0].topK}, Layers: arrays[0].layers, arrays: arrays}
	t.zeroExperts = expected.ZeroExperts
	t.HasZeroExperts = true
	routed := make([]bool, t.Layers)
	d, width := decoder{Expected: expected}, t.Layers*t.TopK
	var ids []int32
	var sum uint32
	var highest int32
	for _, a := range arrays {
		if expected.TopK != 0 && a.topK != expected.TopK {
			return nil, a.explain(fmt.Errorf("its top-k is %d, but --topk or --model says %d", a.topK, expected.TopK))
		}
		if a.layers != t.Layers || a.topK != t.TopK {
			return nil, a.explain(fmt.Errorf("has %d layers and top-%d, but the first reply has %d and top-%d", a.layers, a.topK, t.Layers, t.TopK))
		}
		for first := int64(0); first < a.tokens; first += int64(len(ids) / width) {
			size := int(min(a.tokens-first, int64(idsAtOnce/width))) * width
			ids = slices.Grow(ids[:0], size)[:size]
			if err := d.decode(a, first, ids); err != nil {
				return nil, err
			}
			for layer := range routed {
				for at := layer * t.TopK; at < len(ids) && !routed[layer]; at += width {
					routed[layer] = !Unused(ids[at : at+t.TopK])
				}
			}
			if expected.ExpertsAssumed && int(highest) < t.Experts-1 {
				highest = max(highest, slices.Max(ids))
			}
			sum = crc32.Update(sum, castagnoli, device.AsBytes(ids))
			progress()
		}
		t.Tokens += a.tokens
	}
	for layer := range routed {
		if routed[layer] {
			t.Routed = append(t.Routed, layer)
		}
	}
	if t.Tokens == 0 {
		return nil, errors.New("holds no tokens")
	}
	if t.Routed == nil {
		return nil, errors.New("has only dense layers: no token picks any expert but 0, which marks an unused slot")
	}
	if expected.ExpertsAssumed && int(highest) < t.Experts-1 {
		t.Warnings = []string{fmt.Sprintf("there are %d experts by default, but the trace picks none past %d; give --experts or --model", t.Experts, highest)}
	}
	t.Digest = fmt.Sprintf("%dx%dx%d-%08x", t.Tokens, t.Layers, t.TopK, sum)
	return t, nil
}

// Unused says whether a token's picks in a layer may be only padding, which servers write as zeros. With top-1 that is
// ambiguous, and callers must look at the whole layer.
func Unused(picks []int32) bool {
	zeros := 0
	for _, id := range picks {
		if id > 0 {
			return false
		} else if id == 0 {
			zeros++
		}
	}
	return zeros != 1 || len(picks) == 1
}

// Rows calls each with every one of the first tokens in turn, as [Layers][TopK].
// After the last token comes the first again.
func (t *Trace) Rows(tokens int64, each func(token []int32)) error {
	d, width := decoder{Expected: Expected{Experts: t.Experts, ZeroExperts: t.zeroExperts}}, t.Layers*t.TopK
	ids := make([]int32, int(min(tokens, int64(idsAtOnce/width)))*width)
	for index := 0; tokens > 0; index = (index + 1) % len(t.arrays) {
		a := t.arrays[index]
		for first := int64(0); first < a.tokens && tokens > 0; {
			count := min(tokens, a.tokens-first, int64(len(ids)/width))
			some := ids[:int(count)*width]
			if err := d.decode(a, first, some); err != nil {
				return err
			}
			for token := range slices.Chunk(some, width) {
				each(token)
			}
			first += count
			tokens -= count
		}
	}
	return nil
}
