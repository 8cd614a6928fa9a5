package trace

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A sample is ids in C order.
type sample struct {
	tokens, layers, topK int
	ids                  []int64
}

const experts = 100

// newSample has a dense layer 1.
func newSample(tokens, layers, topK int) sample {
	s := sample{tokens, layers, topK, make([]int64, tokens*layers*topK)}
	for i := range s.ids {
		if i/topK%layers != 1 {
			s.ids[i] = int64(1 + i*7%(experts-3))
		}
	}
	return s
}

func (s sample) with(token, layer, pick int, id int64) sample {
	s.ids = slices.Clone(s.ids)
	s.ids[(token*s.layers+layer)*s.topK+pick] = id
	return s
}

func (s sample) part(from, to int) sample {
	return sample{to - from, s.layers, s.topK, s.ids[from*s.layers*s.topK : to*s.layers*s.topK]}
}

func (s sample) data(descr string, fortran bool) string {
	var data []byte
	size := int(descr[2] - '0')
	for i := range s.ids {
		if fortran {
			i = (i%s.tokens*s.layers+i/s.tokens%s.layers)*s.topK + i/s.tokens/s.layers
		}
		data = binary.LittleEndian.AppendUint64(data, uint64(s.ids[i]))[:len(data)+size]
		if descr[0] == '>' {
			slices.Reverse(data[len(data)-size:])
		}
	}
	return string(data)
}

func npyFile(header, data string) string {
	return string(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))) + header + data
}

func (s sample) npy(descr string, fortran bool) string {
	order := map[bool]string{false: "False", true: "True"}[fortran]
	return npyFile(fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%d, %d, %d), }  \n", descr, order, s.tokens, s.layers, s.topK), s.data(descr, fortran))
}

func inBase64(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

func (s sample) vLLM() string {
	return fmt.Sprintf(`{"choices": [{"text": "x", "routed_experts": %q}], "usage": null}`, inBase64(s.npy("|u1", false)))
}

// sglang counts a last token that has no picks, as the server does.
func (s sample) sglang() string {
	return fmt.Sprintf(`{"meta_info": {"prompt_tokens": %d, "completion_tokens": 1, "routed_experts": %q}}`, s.tokens, inBase64(s.data("<i4", false)))
}

func (s sample) uncounted() string {
	return fmt.Sprintf(`{"meta_info": {"routed_experts": %q}}`, inBase64(s.data("<i4", false)))
}

func (s sample) sglangChunk() string {
	return fmt.Sprintf(`data: {"id": "a", "choices": [{"index": 0}], "sglext": {"routed_experts": %q}}`+"\n\n",
		inBase64(s.data("<i4", false)))
}

// fused ends each routed row with the shared expert.
func (s sample) fused() sample {
	wide := sample{s.tokens, s.layers, s.topK + 1, nil}
	for row := range slices.Chunk(s.ids, s.topK) {
		wide.ids = append(append(wide.ids, row...), experts*min(1, slices.Max(row)))
	}
	return wide
}

func parse(text string, expected Expected) (*Trace, error) {
	return read(strings.NewReader(text), int64(len(text)), "file", expected, func() {})
}

func allRows(t *testing.T, recorded *Trace) (ids []int64) {
	t.Helper()
	if err := recorded.Rows(recorded.Tokens, func(token []int32) {
		for _, id := range token {
			ids = append(ids, int64(id))
		}
	}); err != nil {
		t.Fatal(err)
	}
	return ids
}
