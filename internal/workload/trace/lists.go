package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"epbench/internal/infile"
)

// lists are an array of two or three dimensions, as tolist() writes it in JSON.
type lists struct {
	shape  []int64
	values []float64
}

func (l *lists) UnmarshalJSON(text []byte) error {
	if len(text) > maxListSize {
		return fmt.Errorf("has a list that %w", infile.TooLarge(int64(len(text)), maxListSize))
	}
	depth := bytes.Count(text[:len(text)-len(bytes.TrimLeft(text, "[ \t\r\n"))], []byte("["))
	cube := make([][][]float64, 1)
	var into any = &cube[0]
	if depth > 2 {
		into = &cube
	}
	if json.Unmarshal(text, into) != nil || bytes.Contains(text, []byte("null")) {
		return errors.New("has routed_experts or a logical_count that is not lists of numbers, two or three deep")
	}
	if len(cube[0]) == 0 {
		return nil
	}
	rows, columns := len(cube[0]), len(cube[0][0])
	for _, plane := range cube {
		if len(plane) != rows || slices.ContainsFunc(plane, func(row []float64) bool { return len(row) != columns }) {
			return errors.New("is truncated or ragged: its lists differ in length")
		}
		for _, row := range plane {
			l.values = append(l.values, row...)
		}
	}
	l.shape = []int64{int64(len(cube)), int64(rows), int64(columns)}[3-depth:]
	return nil
}

// array takes the numbers for expert ids.
func (l *lists) array() (*array, error) {
	var data []byte
	for _, id := range l.values {
		if id != math.Trunc(id) || math.Abs(id) > 1<<53 {
			return nil, fmt.Errorf("has %g among its routed_experts, and expert ids must be integers", id)
		}
		data = binary.LittleEndian.AppendUint64(data, uint64(int64(id)))
	}
	return newArray(bytes.NewReader(data), "i8", l.shape)
}

// fromCounts joins SGLang's logical_counts, each [steps][layers][experts] or [layers][experts].
func fromCounts(all []*lists, expected Expected) (*Trace, error) {
	t := &Trace{Facts: Facts{Experts: expected.Experts}}
	var sum uint32
	var encoded []byte
	routed := map[int]bool{}
	for _, l := range all {
		if len(l.values) == 0 {
			continue
		}
		layers, experts := int(l.shape[len(l.shape)-2]), int(l.shape[len(l.shape)-1])
		if expected.ExpertsAssumed {
			t.Experts = experts
			expected.ExpertsAssumed = false
		}
		t.Layers = max(t.Layers, layers)
		if expected.ZeroExperts > 0 && experts == t.Experts+expected.ZeroExperts {
			t.zeroExperts = expected.ZeroExperts
			t.HasZeroExperts = true
		} else if experts != t.Experts {
			return nil, fmt.Errorf("its logical_count is for %d experts, but there are %d; "+
				"slots for copies are given as --redundant-experts", experts, t.Experts)
		}
		if at := slices.IndexFunc(l.values, func(count float64) bool { return count < 0 || count > 1<<63 }); at >= 0 {
			return nil, fmt.Errorf("count %g at step %d, layer %d, expert %d is out of range", l.values[at], at/experts/layers, at/experts%layers, at%experts)
		}
		for row := range len(l.values) / experts {
			if counts := l.values[row*experts:][:experts]; slices.Max(counts) > 0 {
				routed[row%layers] = true
				t.CountLayers = append(t.CountLayers, row%layers)
				encoded, _ = binary.Append(encoded[:0], binary.LittleEndian, counts) // it cannot fail on a fixed-size type
				sum = crc32.Update(sum, castagnoli, encoded)
				t.Counts = append(t.Counts, counts)
			}
		}
	}
	if t.Counts == nil {
		return nil, errors.New("has only dense layers: its counts are empty or all zeros")
	}
	t.Routed = slices.Sorted(maps.Keys(routed))
	for row, layer := range t.CountLayers {
		t.CountLayers[row], _ = slices.BinarySearch(t.Routed, layer)
	}
	t.Digest = fmt.Sprintf("%dx%d-%08x", len(t.Counts), t.Experts, sum)
	return t, nil
}
