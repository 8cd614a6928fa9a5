package trace

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"epbench/internal/infile"
)

// A reply is any JSON object that holds recorded routing, or holds one that does.
type reply struct {
	RoutedExperts       *recording `json:"routed_experts"`
	PromptRoutedExperts *recording `json:"prompt_routed_experts"`
	LogicalCount        *lists     `json:"logical_count"`

	PromptTokens     float64 `json:"prompt_tokens"`
	CompletionTokens float64 `json:"completion_tokens"`
	Usage            *reply  `json:"usage"`

	Choices  []reply `json:"choices"`
	MetaInfo *reply  `json:"meta_info"`
	SGLExt   *reply  `json:"sglext"`
}

// A recording is one sequence's picks: base64, or else lists of numbers.
type recording struct {
	data   []byte
	lists  *lists
	tokens int64 // as its reply counts them; 0 if it does not
}

func (r *recording) UnmarshalJSON(text []byte) (err error) {
	if text[0] != '"' {
		return json.Unmarshal(text, &r.lists)
	}
	if bytes.IndexByte(text, '\\') >= 0 {
		err = json.Unmarshal(text, &r.data)
	} else { // which spares hundreds of megabytes two more passes
		r.data, err = base64.StdEncoding.AppendDecode(nil, text[1:len(text)-1])
	}
	if err != nil {
		return fmt.Errorf("has routed_experts that are truncated or not base64: %w", err)
	}
	return nil
}

// gathered is what a file's replies hold, in their order.
type gathered struct {
	recordings []*recording
	counts     []*lists
}

func (g *gathered) add(r *reply, tokens int64) {
	if r == nil {
		return
	}
	counter := cmp.Or(r.Usage, r)
	tokens = cmp.Or(int64(counter.PromptTokens+counter.CompletionTokens), tokens)
	for _, found := range []*recording{r.PromptRoutedExperts, r.RoutedExperts} {
		if found != nil && (len(found.data) > 0 || found.lists != nil && len(found.lists.values) > 0) {
			found.tokens, g.recordings = tokens, append(g.recordings, found)
		}
	}
	if r.LogicalCount != nil {
		g.counts = append(g.counts, r.LogicalCount)
	}
	if len(r.Choices) > 1 { // whose tokens are counted together, though sglext has only the first's picks
		tokens = 0
	}
	g.add(r.MetaInfo, tokens)
	g.add(r.SGLExt, tokens)
	for i := range r.Choices {
		g.add(&r.Choices[i], tokens)
	}
}

// parseJSON reads one reply, a list of them, or one after another as in JSON Lines.
func parseJSON(file io.ReaderAt, size int64, expected Expected, progress func()) (*Trace, error) {
	text, err := infile.ReadText(file, size)
	if err != nil {
		return nil, err
	}
	var replies []reply
	switch start := bytes.TrimSpace(text); {
	case bytes.HasPrefix(start, []byte("{")):
		replies, err = decodeAll[reply](text, progress)
	case !bytes.HasPrefix(start, []byte("[")):
		return nil, fmt.Errorf("is neither a .npy file nor JSON: it starts with %.20q", start)
	case bytes.HasPrefix(bytes.TrimSpace(start[1:]), []byte("[")):
		return nil, errors.New(`is a bare list; say what it is, as {"routed_experts": LIST} or {"logical_count": LIST}`)
	default:
		var batches [][]reply
		batches, err = decodeAll[[]reply](text, progress)
		replies = slices.Concat(batches...)
	}
	if err != nil {
		return nil, infile.ExplainJSON(err, text)
	}
	var found gathered
	for i := range replies {
		found.add(&replies[i], 0)
	}
	return found.trace(expected, progress)
}

func decodeAll[T any](text []byte, progress func()) (values []T, err error) {
	// A lone value is decoded in place. A Decoder's copy of it would triple the memory.
	var lone T
	err = json.Unmarshal(text, &lone)
	if _, notLone := errors.AsType[*json.SyntaxError](err); !notLone {
		return []T{lone}, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; progress() {
		var value T
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

func (g *gathered) trace(expected Expected, progress func()) (*Trace, error) {
	switch {
	case g.counts != nil && g.recordings != nil:
		return nil, errors.New("has both routed_experts and logical_count; keep one")
	case g.counts != nil:
		return fromCounts(g.counts, expected)
	case g.recordings == nil:
		return nil, errors.New("has no routed_experts and no logical_count; servers return the first only with --enable-return-routed-experts")
	}
	var warnings []string
	arrays := make([]*array, len(g.recordings))
	for i, r := range g.recordings {
		where := &array{}
		if len(arrays) > 1 {
			where.name = fmt.Sprintf("reply %d", i+1)
		}
		a, err := r.array(expected)
		if err != nil {
			return nil, where.explain(err)
		}
		arrays[i], a.name = a, where.name
		if r.shapeless(expected) {
			warnings = []string{"the trace has no shape and no token counts, so each step mixes its layers; give the model's config.json as --model"}
		} else {
			expected.Layers = a.layers // which later replies must have too
		}
	}
	t, err := scan(arrays, expected, progress)
	if err == nil {
		t.Warnings = append(t.Warnings, warnings...)
	}
	return t, err
}

func (r *recording) array(expected Expected) (*array, error) {
	switch {
	case r.lists != nil:
		return r.lists.array()
	case r.raw():
		return r.rawArray(expected)
	}
	return parseNPY(bytes.NewReader(r.data), int64(len(r.data)))
}
