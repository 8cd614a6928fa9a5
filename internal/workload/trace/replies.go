package trace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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
	NVExt    *reply  `json:"nvext"`
	// SGLExtAlias is how SGLang's manual spells sglext.
	SGLExtAlias *reply `json:"sgl_ext"`

	// ID is the same in all the chunks of a streamed reply.
	ID any `json:"id"`
	// Index numbers a choice.
	Index any     `json:"index"`
	Error present `json:"error"`

	// These are the keys of expert maps.
	Map       present `json:"physical_to_logical_map"`
	LastMap   present `json:"last_physical_to_logical_map"`
	LayerList present `json:"layer_list"`
}

func (r *reply) tokens() int64 { return int64(r.PromptTokens + r.CompletionTokens) }

// present says that a key has a value, and does not keep it.
type present bool

func (p *present) UnmarshalJSON(text []byte) error {
	*p = string(text) != "null"
	return nil
}

// gathered is what a file's replies hold, in their order.
type gathered struct {
	recordings []*recording
	counts     []*lists
	hasMap     bool
}

func (g *gathered) add(r *reply, tokens int64) {
	if r == nil {
		return
	}
	tokens = cmp.Or(cmp.Or(r.Usage, r).tokens(), tokens)
	for _, found := range []*recording{r.PromptRoutedExperts, r.RoutedExperts} {
		if found != nil && (len(found.data) > 0 || found.lists != nil && len(found.lists.values) > 0) {
			found.tokens = tokens
			g.recordings = append(g.recordings, found)
		}
	}
	if r.LogicalCount != nil {
		g.counts = append(g.counts, r.LogicalCount)
	}
	g.hasMap = g.hasMap || bool(r.Map || r.LastMap || r.LayerList)
	if len(r.Choices) > 1 { // the choices' tokens are counted together, though sglext has only the first one's picks
		tokens = 0
	}
	g.add(r.MetaInfo, tokens)
	g.add(cmp.Or(r.SGLExt, r.SGLExtAlias), tokens)
	g.add(r.NVExt, tokens)
	for i := range r.Choices {
		g.add(&r.Choices[i], tokens)
	}
}

// parseReplies reads one reply, a list of them, or one after another as in JSON Lines.
func parseReplies(text []byte, streamed bool, expected Expected, progress func()) (*Trace, error) {
	replies, err := decodeReplies(text, progress)
	if err != nil {
		return nil, err
	}
	var found gathered
	all := map[string]bool{}
	routed := map[string]bool{}
	var tokens map[string]int64
	if streamed {
		tokens = streamedTokens(replies)
	}
	for i := range replies {
		r := &replies[i]
		name := fmt.Sprint(i)
		if streamed && !bool(r.Error) {
			name = r.streamID()
		}
		before := len(found.recordings) + len(found.counts)
		found.add(r, tokens[name])
		all[name] = true
		if len(found.recordings)+len(found.counts) > before {
			routed[name] = true
		}
	}
	if len(routed) == 0 {
		return nil, noRoutingError(text, found.hasMap)
	}
	t, err := found.trace(expected, progress)
	if err != nil {
		return nil, err
	}
	t.HasMap = found.hasMap
	if len(routed) < len(all) {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%d of the trace's %d replies hold no routing", len(all)-len(routed), len(all)))
	}
	return t, nil
}

func decodeReplies(text []byte, progress func()) (replies []reply, err error) {
	switch start := bytes.TrimSpace(text); {
	case !bytes.HasPrefix(start, []byte("[")):
		replies, err = decodeAll[reply](text, progress)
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
	return replies, nil
}

// noRoutingError names a table under another key, if there is one. Only its
// user can tell whether that holds ids or counts.
func noRoutingError(text []byte, hasMap bool) error {
	const missing = "has no routed_experts and no logical_count"
	if hasMap {
		return errors.New(missing + ", but an expert map; give it as --expert-map")
	}
	var first map[string]json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(text)).Decode(&first) // anything but an object has no keys to name
	for _, key := range slices.Sorted(maps.Keys(first)) {
		var table lists
		if table.UnmarshalJSON(first[key]) == nil && table.values != nil {
			return fmt.Errorf("%s, but a table under %.40q; name it logical_count if it counts each expert's picks, "+
				"or routed_experts if it lists each token's", missing, key)
		}
	}
	return errors.New(missing + "; servers return the first only with --enable-return-routed-experts")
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
		a.name = where.name
		arrays[i] = a
		if r.flat {
			warnings = []string{"the trace has no shape and no token counts, so each step mixes its layers; give the model's config.json as --model"}
		} else {
			expected.Layers = a.layers // later replies must have as many
			expected.LayersAssumed = false
		}
	}
	t, err := scan(arrays, expected, progress)
	if err == nil {
		t.Warnings = append(t.Warnings, warnings...)
	}
	return t, err
}
