package python

import (
	"regexp"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/workload"
)

const header = `"""A docstring."""
# /// epbench
# transports: {cpu: gloo}
# protocols:
#   ll: {adapter: A, ranks: [2, 4, 8], hidden_multiple: 128, max_tokens: 1024, max_experts: 64}
#   ht: {adapter: B, features: [control]}
# ///
`

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if (err == nil) != (pattern == "") || err != nil && !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got the error %v, want %q", err, pattern)
	}
}

func TestMistakesInAHeaderAreNamed(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"\n", "\r\n", ""},
		{"# ///\n", "", "^a.py: there is no header"},
		{"max_tokens", "most_tokens", "^a.py: line 5: field most_tokens is not a key of a protocol"},
		{"cpu:", "tpu:", "the device tpu"},
		{"[control]", "[speed]", "the feature speed"},
		{"adapter: B, ", "", "ht must name its adapter"},
	} {
		_, err := Parse("a", "a.py", strings.ReplaceAll(header, test.old, test.new))
		wantError(t, err, test.want)
	}
}

func TestLimitsNameTheNearestShape(t *testing.T) {
	library, err := Parse("a", "a.py", header)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		mode, protocol                 string
		ranks, tokens, hidden, experts int
		want                           string
	}{
		{config.ModeE2E, "ll", 4, 1024, 256, 64, ""},
		{config.ModeE2E, "ll", 6, 1, 256, 8, "6 ranks; .* is 8$"},
		{config.ModeE2E, "ll", 2, 1, 10, 8, "--hidden=10; .* is 128$"},
		{config.ModeE2E, "ll", 2, 1, 300, 8, "--hidden=300; .* is 256$"},
		{config.ModeE2E, "ll", 2, 1025, 128, 8, "--tokens=1025; .* is 1024$"},
		{config.ModeE2E, "ll", 2, 1, 128, 65, "65 experts; .* is 64$"},
		{config.ModeControl, "ll", 2, 1, 128, 8, `"control" with --protocol=ll`},
		{config.ModeControl, "ht", 3, 1, 1, 8, ""},
	} {
		shape := workload.Shape{Tokens: make([]int, test.ranks), Hidden: test.hidden, TopK: 1, Experts: test.experts}
		shape.Tokens[1] = test.tokens
		asked := config.Case{Mode: test.mode, Protocol: test.protocol}
		wantError(t, library.Check(engine.Shape{Asked: asked, Work: workload.Workload{Shape: shape}, Device: config.DeviceCPU}), test.want)
	}
}

func TestAPaddedLayoutCountsAsMemory(t *testing.T) {
	work := workload.Workload{Shape: workload.Shape{Tokens: []int{1024, 4096}, Hidden: 4096, TopK: 1, Experts: 256}}
	shape := engine.Shape{Asked: config.Case{Protocol: "ll"}, Work: work}
	const outputs = 256 * 4096 * 2 * 4096
	for _, padded := range []bool{false, true} {
		h := Header{Protocols: map[engine.Protocol]Limits{engine.LL: {Padded: padded}}}
		if got := h.Footprint(shape, engine.Flow{In: 2560}).OnDevice; (got > outputs) != padded {
			t.Errorf("with padded=%v, the estimate is %.0f bytes", padded, got)
		}
	}
}
