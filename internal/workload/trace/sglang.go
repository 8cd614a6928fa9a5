package trace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// raw says whether the recording is SGLang's bare int32s, whose shape has to be worked out.

func (r *recording) raw() bool {
	return r.lists == nil && r.shape == nil && !bytes.HasPrefix(r.data, []byte(npyMagic))
}

func (r *recording) rawArray(expected Expected) (*array, error) {
	if expected.TopK == 0 {
		return nil, errors.New("holds SGLang's routed_experts, which do not say their top-k; give --topk or --model")
	}
	data, rowSize := withoutSharedExpert(r.data, expected), 4*expected.TopK
	if len(data)%rowSize != 0 {
		return nil, fmt.Errorf("is truncated or has another top-k: its %d bytes are not whole rows of %d int32s", len(data), expected.TopK)
	}
	if expected.LayersAssumed && expected.Layers > 0 && len(data)/rowSize%expected.Layers != 0 {
		expected.Layers = 0
	}
	r.flat = r.tokens <= 0 && expected.Layers == 0
	if r.flat && expected.TopK > 1 {
		data = withoutPadding(data, rowSize)
	}
	rows := int64(len(data) / rowSize)
	layers, err := r.layers(rows, expected)
	if err != nil {
		return nil, err
	}
	a, err := newArray(bytes.NewReader(data), "i4", []int64{rows / layers, layers, int64(expected.TopK)})
	if err == nil {
		a.fused = true
	}
	return a, err
}

// layers goes by the model if it says, and otherwise by the reply's count of
// tokens, of which the last has usually not been through the model.
func (r *recording) layers(rows int64, expected Expected) (int64, error) {
	layers := int64(expected.Layers)
	switch {
	case r.flat:
		return 1, nil
	case layers > 0 && rows%layers != 0:
		return 0, fmt.Errorf("is truncated or has another top-k: its %d rows of top-%d are not whole tokens of %d layers", rows, expected.TopK, layers)
	case layers > 0 && r.tokens > 0 && rows/layers > r.tokens:
		return 0, fmt.Errorf("has another top-k: its %d rows of top-%d are too many for %d tokens of %d layers", rows, expected.TopK, r.tokens, layers)
	case layers > 0:
		return layers, nil
	case r.tokens > 1 && rows%(r.tokens-1) == 0:
		return rows / (r.tokens - 1), nil
	case rows%r.tokens == 0:
		return rows / r.tokens, nil
	}
	return 0, fmt.Errorf("is truncated or has another top-k: its %d rows of top-%d do not divide among its reply's %d tokens; "+
		"if the request set routed_experts_start_len, give --model, which tells the layers", rows, expected.TopK, r.tokens)
}

// withoutSharedExpert removes the extra pick that ends each row where SGLang
// has fused the shared expert with the others.
func withoutSharedExpert(data []byte, expected Expected) []byte {
	size, seen := 4*expected.TopK, false
	if len(data)%(size+4) != 0 {
		return data
	}
	for at := 0; at < len(data); at += size + 4 {
		row := data[at:][:size+4]
		if int(binary.LittleEndian.Uint32(row[size:])) == expected.Experts {
			seen = true
		} else if !isPadding(row) {
			return data
		}
	}
	if !seen {
		return data
	}
	narrow := data[:0]
	for at := 0; at < len(data); at += size + 4 {
		narrow = append(narrow, data[at:at+size]...)
	}
	return narrow
}

// withoutPadding removes the rows of dense layers, where no shape can find them.
func withoutPadding(data []byte, rowSize int) []byte {
	kept := data[:0]
	for row := range slices.Chunk(data, rowSize) {
		if !isPadding(row) {
			kept = append(kept, row...)
		}
	}
	return kept
}

// isPadding says whether a row's ids are all 0 or all -1.
func isPadding(row []byte) bool {
	return (row[0] == 0 || row[0] == 0xff) && bytes.Count(row, row[:1]) == len(row)
}
