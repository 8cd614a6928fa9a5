package trace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	usual    = newSample(20, 3, 2)
	expected = Expected{Experts: experts, TopK: 2}
)

// forms all hold the usual sample.
func forms() map[string]string {
	first, rest := usual.part(0, 7), usual.part(7, 20)
	var tokens []string
	for token := range slices.Chunk(usual.ids, 6) {
		tokens = append(tokens, strings.ReplaceAll(fmt.Sprint([][]int64{token[:2], token[2:4], token[4:]}), " ", ","))
	}
	header := `{"shape":(20,3,2),"fortran_order":False,"descr":"u1"}`
	forms := map[string]string{
		"version 3, keys in any order":        npyMagic + "\x03\x00" + string(rune(len(header))) + "\x00\x00\x00" + header + usual.data("|u1", false),
		"vLLM":                                usual.vLLM(),
		"a byte order mark":                   "\ufeff\r\n" + usual.vLLM(),
		"UTF-16":                              "\xff\xfe" + strings.Join(strings.Split(usual.vLLM(), ""), "\x00") + "\x00",
		"escapes":                             strings.ReplaceAll(usual.vLLM(), `"k05V`, `"\u006b05V`),
		"JSON Lines":                          first.vLLM() + "\n" + rest.vLLM() + "\n",
		"a list of replies":                   "[" + first.sglang() + "," + rest.sglang() + "]",
		"SGLang":                              usual.sglang(),
		"a reply that counts for all":         first.sglang() + rest.uncounted(),
		"a fused shared expert":               usual.fused().sglang(),
		"SGLang's OpenAI endpoint":            fmt.Sprintf(`{"usage": {"prompt_tokens": 20}, "choices": [{"sglext": {"routed_experts": %q}}]}`, inBase64(usual.data("<i4", false))),
		"several choices, counted together":   first.sglang() + fmt.Sprintf(`{"usage": {"prompt_tokens": 5}, "choices": [{}, {}], "sglext": {"routed_experts": %q}}`, inBase64(rest.data("<i4", false))),
		"lists":                               `{"routed_experts": [` + strings.Join(tokens, ",") + "]}",
		"a stream":                            `data: {"choices": [{"text": "x"}]}` + "\r\n\r\n: ping\ndata: " + usual.vLLM() + "\n\ndata: [DONE]\n",
		"a stream that starts with a comment": ": ping\n\nevent: message\nid: 1\ndata: " + usual.vLLM(),
		"a stream, then a whole reply":        "data: " + first.vLLM() + "\n\ndata: [DONE]\n\n" + rest.vLLM(),
		"a stream with its usage last":        usual.sglangChunk() + `data: {"id": "a", "usage": {"prompt_tokens": 20}}`,
		"a stream with several choices": "data: " + first.sglang() + "\n" + rest.sglangChunk() +
			`data: {"id": "a", "choices": [{"index": 1}]}` + "\n" + `data: {"id": "a", "usage": {"prompt_tokens": 5}}`,
		"SGLang's other spelling": strings.Replace(usual.sglang(), "meta_info", "sgl_ext", 1),
		"Dynamo":                  fmt.Sprintf(`{"nvext": {"routed_experts": {"data": %q, "shape": [20, 3, 2], "dtype": "int16"}}}`, inBase64(usual.data("<i2", false))),
	}
	for descr := range strings.FieldsSeq("|i1 |u1 <i2 <u2 <i4 <u4 <i8 <u8 >i2 >u2 >i4 >u4 >i8 >u8") {
		forms[descr], forms[descr+" in Fortran order"] = usual.npy(descr, false), usual.npy(descr, true)
	}
	return forms
}

func TestEveryFormReadsAlike(t *testing.T) {
	digests := map[string]bool{}
	for name, text := range forms() {
		recorded, err := parse(text, expected)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if digests[recorded.Digest] = true; !slices.Equal(allRows(t, recorded), usual.ids) || !slices.Equal(recorded.Routed, []int{0, 2}) || recorded.Warnings != nil {
			t.Errorf("%s: got %+v, holding %v", name, recorded, allRows(t, recorded))
		}
	}
	if other, _ := parse(usual.with(19, 2, 1, 99).vLLM(), expected); len(digests) != 1 || digests[other.Digest] {
		t.Errorf("the forms have the digests %v, and another trace has %s", digests, other.Digest)
	}
}

func TestArraysLargerThanOneRead(t *testing.T) {
	if testing.Short() {
		t.Skip("takes millions of ids")
	}
	large := newSample(idsAtOnce/6+50, 3, 2)
	last := large.tokens - 1
	for _, fortran := range []bool{false, true} {
		late := large.with(last, 1, 1, 5) // the only sign that layer 1 is routed
		recorded, err := parse(late.npy(">i2", fortran), expected)
		if err != nil || len(recorded.Routed) != 3 || !slices.Equal(allRows(t, recorded), late.ids) {
			t.Errorf("Fortran order %v: misread, or %v", fortran, err)
		}
		_, err = parse(large.with(last, 2, 0, 200).npy("|u1", fortran), expected)
		if want := fmt.Sprintf("id 200 at token %d, layer 2, pick 0", last); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSGLangWithoutTokenCounts(t *testing.T) {
	shaped, err := parse(usual.uncounted(), Expected{Experts: experts, TopK: 2, Layers: 3})
	if err != nil || shaped.Layers != 3 || shaped.Warnings != nil {
		t.Errorf("with a model: got %+v, %v", shaped, err)
	}
	flat, err := parse(usual.uncounted(), expected)
	routed := slices.DeleteFunc(slices.Clone(usual.ids), func(id int64) bool { return id == 0 })
	if err != nil || flat.Layers != 1 || len(flat.Warnings) != 1 || !slices.Equal(allRows(t, flat), routed) {
		t.Errorf("with none: got %+v, %v", flat, err)
	}
}

func TestOnlySGLangHasASharedExpert(t *testing.T) {
	recorded, err := parse(usual.with(0, 0, 1, experts).sglang(), expected)
	if err != nil || !slices.Equal(allRows(t, recorded), usual.with(0, 0, 1, NoPick).ids) {
		t.Errorf("misread, or %v", err)
	}
}

func TestRepliesWithNoRoutingAreCounted(t *testing.T) {
	const empty = `{"id": "b", "choices": [{"routed_experts": null}]}`
	for text, want := range map[string]string{
		usual.vLLM() + empty + `{"error": "busy"}`:                            "[2 of the trace's 3 replies hold no routing]",
		"data: " + usual.vLLM() + "\ndata: " + empty + "\ndata: " + empty:     "[1 of the trace's 2 replies hold no routing]",
		"data: " + usual.vLLM() + strings.Repeat("\n"+`{"error": "busy"}`, 2): "[2 of the trace's 3 replies hold no routing]",
	} {
		if recorded, err := parse(text, expected); err != nil || fmt.Sprint(recorded.Warnings) != want {
			t.Errorf("got %+v, %v; want %s", recorded, err, want)
		}
	}
}

func TestZeroExpertsAreNoPick(t *testing.T) {
	longCat := Expected{Experts: experts, ZeroExperts: 50}
	recorded, err := parse(usual.with(0, 0, 0, 100).with(1, 0, 1, 149).vLLM(), longCat)
	if err != nil || !slices.Equal(allRows(t, recorded), usual.with(0, 0, 0, NoPick).with(1, 0, 1, NoPick).ids) {
		t.Errorf("misread, or %v", err)
	}
	if _, err := parse(usual.with(0, 0, 0, 150).vLLM(), longCat); !strings.Contains(fmt.Sprint(err), "id 150") {
		t.Errorf("an id past the zero experts gave %v", err)
	}
}

func TestAPresetsLayersGiveWayToAReplyThatTheyDoNotFit(t *testing.T) {
	partial := strings.Replace(usual.sglang(), "20", "30", 1) // as with routed_experts_start_len
	for text, presetLayers := range map[string]int{partial: 3, usual.sglang(): 61} {
		recorded, err := parse(text, Expected{Experts: experts, TopK: 2, Layers: presetLayers, LayersAssumed: true})
		if err != nil || recorded.Layers != 3 {
			t.Errorf("with %d layers: got %+v, %v", presetLayers, recorded, err)
		}
	}
}

func TestCountsSetTheExpertsUnlessAFlagHas(t *testing.T) {
	recorded, err := parse(`{"logical_count": [[0, 0, 0], [1, 2.5, 0]]}`, Expected{Experts: 16, ExpertsAssumed: true})
	if err != nil || recorded.Experts != 3 || fmt.Sprint(recorded.Counts, recorded.Routed) != "[[1 2.5 0]] [1]" {
		t.Errorf("got %+v, %v", recorded, err)
	}
}

func TestIdleExpertsOfADefaultAreMentioned(t *testing.T) {
	for id, want := range map[int64]string{98: "picks none past 98", 99: "[]"} {
		recorded, err := parse(usual.with(5, 0, 0, id).vLLM(), Expected{Experts: experts, ExpertsAssumed: true})
		if err != nil || !strings.Contains(fmt.Sprint(recorded.Warnings), want) {
			t.Errorf("got %+v, %v; want %q", recorded, err, want)
		}
	}
}

func badFiles() map[string]string {
	npy, shaped := usual.npy("<i2", false), func(shape string) string {
		return npyFile("{'descr': '|u1', 'fortran_order': False, 'shape': "+shape+"}", "")
	}
	return map[string]string{
		npy[:4]:          "truncated: it ends within its .npy header",
		npy[:40]:         "truncated: it ends within its .npy header",
		npy[:len(npy)-1]: "truncated: its header promises 20 tokens",
		npy + npy:        "bytes after its array",

		shaped("(9223372036854775807, 4096, 256)"): "truncated",
		shaped("(1, 5000, 2)"):                     "1 to 4096 layers",
		shaped("(8,)"):                             "has the shape [8]",
		shaped("(-1, 2, 2)"):                       "damaged",
		shaped("(0, 2, 2)"):                        "holds no tokens",
		usual.npy("<f4", false):                    `type "<f4"`,

		usual.with(7, 2, 1, experts).npy("<u2", false):           "expert id 100 at token 7, layer 2, pick 1 is out of range",
		usual.with(7, 2, 1, -2).npy(">i4", true):                 "expert id -2 at token 7, layer 2, pick 1",
		usual.with(3, 0, 0, 1<<32).npy("<i8", false):             "expert id 4294967296 at token 3,",
		usual.with(3, 0, 0, -1).npy("<u8", false):                "expert id 18446744073709551615 at",
		usual.vLLM() + usual.with(1, 0, 0, 255).vLLM():           "reply 2: expert id 255 at token 1,",
		usual.with(1, 0, 0, experts+1).sglang():                  "expert id 101 at",
		newSample(4, 3, 5).npy("|u1", false):                     "its top-k is 5, but --topk or --model says 2",
		usual.vLLM() + newSample(4, 4, 2).vLLM():                 "reply 2: has 4 layers",
		sample{2, 1, 2, []int64{0, 0, -1, -1}}.npy("|i1", false): "only dense layers",

		usual.vLLM()[:90]:                                                        "truncated: its JSON does not end",
		usual.vLLM() + "\n\n{,":                                                  "is not JSON: line 3",
		`{"routed_experts": "AAAAA"}`:                                            "truncated or not base64",
		newSample(3, 1, 3).sglang():                                              "not whole rows of 2",
		strings.Replace(usual.sglang(), "20", "22", 1):                           "do not divide among its reply's 23 tokens",
		usual.sglang() + newSample(2, 2, 2).uncounted():                          "not whole tokens of 3 layers",
		usual.sglang() + newSample(2, 3, 4).sglang():                             "too many for 3 tokens",
		`{"routed_experts": [[1, 2.5]]}`:                                         "must be integers",
		`{"choices": [{"text": "x"}]}`:                                           "has no routed_experts",
		`{"a": 1, "counts": [[9, 1], [5, 5]]}`:                                   `a table under "counts"; name it logical_count`,
		`{"physical_to_logical_map": [[0, 1]]}`:                                  "give it as --expert-map",
		`{"routed_experts": {"data": "AAAA", "shape": [2, 2], "dtype": "int8"}}`: "its 3 bytes are not",
		`{"choices": 3}`:                                                         "has a JSON number as its choices",
		`[ [1, 2]]`:                                                              "is a bare list",
		"token,expert\n":                                                         "neither a .npy file nor JSON",

		`{"logical_count": [[1, 2], [3]]}`:                          "ragged",
		`{"logical_count": [[1, null]]}`:                            "not lists of numbers",
		`{"logical_count": [1, 2]}`:                                 "not lists of numbers",
		`{"logical_count": [[1, 2]]}`:                               "is for 2 experts, but there are 100",
		`{"logical_count": [[]]}`:                                   "empty or all zeros",
		`{"logical_count": [[1]]}` + usual.vLLM():                   "has both",
		"PK\x03\x04....archive/data.pkl":                            "PyTorch",
		"\x1f\x8b":                                                  "compressed",
		`{"logical_count": [[` + strings.Repeat("1,", 99) + "-1]]}": "count -1 at step 0, layer 0, expert 99",
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range badFiles() {
		if _, err := parse(text, expected); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestAChangedFileIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.npy")
	if err := os.WriteFile(path, []byte(usual.npy("|u1", false)), 0o600); err != nil {
		t.Fatal(err)
	}
	recorded, err := Open(path, expected, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer recorded.Close()
	before := recorded.Changed()
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)); err != nil || before || !recorded.Changed() {
		t.Errorf("changed before %v, and after %v; %v", before, recorded.Changed(), err)
	}
}

// FuzzRead wants any file that is accepted to give back all its ids, in range.
func FuzzRead(f *testing.F) {
	for _, text := range forms() {
		f.Add(text, uint8(2), uint8(0))
	}
	for _, text := range csvForms {
		f.Add(text, uint8(0), uint8(0))
	}
	for text := range badFiles() {
		f.Add(text, uint8(0), uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, topK, layers uint8) {
		recorded, err := parse(text, Expected{Experts: experts, ExpertsAssumed: topK == 0, TopK: int(topK), Layers: int(layers)})
		if err != nil {
			return
		}
		for _, counts := range recorded.Counts {
			if len(counts) != recorded.Experts || slices.Min(counts) < 0 || slices.Max(counts) == 0 {
				t.Fatalf("accepted the counts %v", counts)
			}
		}
		if recorded.Counts == nil {
			ids := allRows(t, recorded)
			if len(ids) != int(recorded.Tokens)*recorded.Layers*recorded.TopK || slices.Min(ids) < NoPick || slices.Max(ids) >= experts {
				t.Fatalf("accepted %+v, holding %v", recorded, ids)
			}
		}
	})
}
