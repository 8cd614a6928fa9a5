package workload

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"epbench/internal/infile"
)

// spellModel leaves out what is zero.
func spellModel(m Model) string {
	text := fmt.Sprintf("%d channels, top-%d of %d", m.Hidden, m.TopK, m.Experts)
	if m.ZeroExperts > 0 {
		text += fmt.Sprint(" and ", m.ZeroExperts)
	}
	if m.Groups.Count > 0 {
		text += fmt.Sprintf(", %d of %d groups", m.Groups.Chosen, m.Groups.Count)
	}
	if m.Layers > 0 {
		text += fmt.Sprintf(", %d of %d layers", len(m.MoELayers), m.Layers)
	}
	return text
}

var configs = []struct{ text, want string }{
	{`{"name": "a \" NaN", "time_step_limit": [-Infinity, Infinity], "num_local_experts": 72}`, "0 channels, top-0 of 72"},
	{`{"hidden_size": 7168, "n_routed_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4,
		"num_hidden_layers": 61, "first_k_dense_replace": 3, "moe_layer_freq": 1, "moe_intermediate_size": 2048,
		"n_shared_experts": 1, "norm_topk_prob": true, "routed_scaling_factor": 2.5, "topk_method": "noaux_tc",
		"index_topk": 2048, "top_k": 50}`, "7168 channels, top-8 of 256, 4 of 8 groups, 58 of 61 layers"},
	{`{"hidden_size": 64, "n_routed_experts": null, "num_experts": 384, "num_experts_per_tok": 8.0, "n_group": 1,
		"topk_group": 1}`, "64 channels, top-8 of 384"},
	{`{"vision_config": {"hidden_size": 1408, "num_experts": 3}, "hidden_size": 9,
		"text_config": {"hidden_size": 5120, "num_local_experts": 128, "num_experts_per_tok": 1}}`, "5120 channels, top-1 of 128"},
	{`{"text_config": {"hidden_size": 7168, "routed_expert_hidden_size": 3584, "num_experts": 896,
		"num_experts_per_token": 16, "num_expert_group": 4, "topk_group": 2}}`, "3584 channels, top-16 of 896, 2 of 4 groups"},
	{`{"thinker_config": {"text_config": {"hidden_size": 32, "num_experts": 64, "moe_topk": [8, 8]}}}`, "32 channels, top-8 of 64"},
	{`{"num_experts": 64, "moe_topk": [8, 8], "n_group": false, "topk_group": false}`, "0 channels, top-8 of 64"},
	{`{"hidden_size": 64, "moe_hidden_size": 32, "num_local_experts": 8}`, "32 channels, top-0 of 8"},
	{"\ufeff{\r\n\"num_experts\": 4}\r\n", "0 channels, top-0 of 4"},

	// The publishers' own formats: DeepSeek, Mistral, Meta and Megatron.
	{`{"dim": 7168, "n_layers": 61, "n_dense_layers": 3, "n_routed_experts": 256, "n_shared_experts": 1,
		"n_activated_experts": 8, "n_expert_groups": 8, "n_limited_groups": 4}`,
		"7168 channels, top-8 of 256, 4 of 8 groups, 58 of 61 layers"},
	{`{"dim": 7168, "n_layers": 61, "moe": {"num_experts": 128, "num_experts_per_tok": 4, "num_shared_experts": 1,
		"expert_hidden_dim": 4096, "first_k_dense_replace": 3, "num_expert_groups": 1, "num_expert_groups_per_tok": 1}}`,
		"7168 channels, top-4 of 128, 58 of 61 layers"},
	{`{"dim": 5120, "n_layers": 48, "top_k": 50, "moe_args": {"num_experts": 128, "top_k": 1, "interleave_moe_layer_step": 2}}`,
		"5120 channels, top-1 of 128, 24 of 48 layers"},
	{`{"hidden_size": 64, "num_layers": 3, "num_moe_experts": 16, "moe_router_topk": 2, "moe_router_num_groups": 4,
		"moe_router_group_topk": 2, "moe_layer_freq": [0, 1, 1]}`, "64 channels, top-2 of 16, 2 of 4 groups, 2 of 3 layers"},

	// Routers with experts that cause no traffic.
	{`{"hidden_size": 6144, "num_layers": 28, "num_hidden_layers": 56, "expert_ffn_hidden_size": 2048,
		"n_routed_experts": 512, "zero_expert_num": 256, "zero_expert_type": "identity", "moe_topk": 12}`,
		"6144 channels, top-12 of 512 and 256, 28 of 28 layers"},
	{`{"model_type": "zaya", "num_experts": 16}`, "0 channels, top-0 of 16 and 1"},
}

func parseText(text string) (Model, error) {
	decoded, err := infile.ReadText(strings.NewReader(text), int64(len(text)))
	if err != nil {
		return Model{}, err
	}
	return parseModel(decoded)
}

func TestConfigs(t *testing.T) {
	for _, test := range configs {
		var warnings []string
		if !strings.HasSuffix(test.want, "layers") {
			warnings = []string{"the model's MoE layers are not known, since no known key gives its number of layers, so there is no forward_us"}
		}
		if got, err := parseText(test.text); spellModel(got) != test.want || !slices.Equal(got.Warnings, warnings) || err != nil {
			t.Errorf("%s: got %s, %q, %v; want %s", test.text, spellModel(got), got.Warnings, err, test.want)
		}
	}
}

func TestEachFamilysMoELayers(t *testing.T) {
	for keys, want := range map[string]string{
		`"layer_types": ["full_attention", "sliding_attention"]`:                         "[0 1 2 3 4 5]",
		`"first_k_dense_replace": 1, "moe_layer_freq": 2`:                                "[2 4]",
		`"decoder_sparse_step": 2, "mlp_only_layers": [3]`:                               "[1 5]",
		`"expert_layer_period": 3, "expert_layer_offset": 1`:                             "[1 4]",
		`"moe_layer_start_index": 1, "moe_layer_end_index": 4, "moe_layer_interval": 1`:  "[1 2 3 4]",
		`"moe_layer_start_index": 3, "moe_layer_end_index": -1`:                          "[3 4 5]",
		`"moe_layers": [1, 2], "interleave_moe_layer_step": 2`:                           "[1 2]",
		`"moe_layers_enum": "3,4,5,6"`:                                                   "[3 4 5]",
		`"mlp_layer_types": ["dense", "hash_moe", "moe", "sparse", "dense", "dense"]`:    "[1 2 3]",
		`"hybrid_override_pattern": "ME*E-M"`:                                            "[1 3]",
		`"layers_block_type": ["mamba", "moe", "attention", "mlp", "moe", "attention"]`:  "[1 4]",
		`"num_dense_layers": 2, "layer_types": ["conv", "conv", "conv", "conv", "conv"]`: "[2 3 4 5]",
	} {
		m, err := parseText(`{"num_experts": 8, "num_hidden_layers": 6, ` + keys + "}")
		if fmt.Sprint(m.MoELayers) != want || m.Warnings != nil || err != nil {
			t.Errorf("%s: got %v, %q, %v; want %s", keys, m.MoELayers, m.Warnings, err, want)
		}
	}
}

// doubtfulConfigs give an error, a warning, or a reason why a flag is needed.
var doubtfulConfigs = map[string]string{
	`{"num_experts": 8, "zero_expert_num": NaN}`: `error: its zero_expert_num is "NaN",`,
	`{"num_experts": 8`:                          "error: is truncated",
	"{\n\"num_experts\": 8,\n}":                  "error: is not JSON: line 3",
	`{"num_experts": 8} {}`:                      "error: has more text after",
	`[8]`:                                        "error: has a JSON array",

	`{"hidden_size": 4096}`:                      "experts:has no experts",
	`{"num_local_experts": 0}`:                   "experts:has no experts",
	`{"vision_config": {"num_experts": 8}}`:      "experts:has no experts",
	`{"num_experts": 1, "moe_topk": [1, 1]}`:     "experts:has no experts",
	`null`:                                       "experts:has no experts",
	`{"num_experts": -8}`:                        "experts:its num_experts is -8,",
	`{"num_experts": 8, "hidden_size": 1.5}`:     "hidden:its hidden_size is 1.5,",
	`{"num_experts": "many"}`:                    `experts:its num_experts is "many",`,
	`{"num_experts": 8, "moe_topk": [2, 4]}`:     "topk:its moe_topk is [2,4],",
	`{"num_experts": 8, "moe_topk": [[2], [2]]}`: "topk:its moe_topk is [[2],[2]],",

	`{"num_experts": 8, "router_groups": 4, "moe": {"null_experts": 2}}`: `not be its own: "null_experts", "router_groups"`,
	`{"num_experts": 8, "routing_strategy": "expert_choice"}`:            `not be its own: "routing_strategy"`,
	`{"num_experts": 8, "n_group": 4}`:                                   "give --routing=grouped:4:N",
	`{"num_experts": 8, "n_group": NaN}`:                                 `no routing or map follows them: its n_group is "NaN",`,
	`{"num_experts": 8, "n_group": 4, "topk_group": "1"}`:                `no routing or map follows them: its topk_group is "1",`,
	`{"num_experts": 8, "topk_group": 2}`:                                "give --routing=grouped:G:2",
	`{"num_experts": 8, "n_layers": 2000000000}`:                         "MoE layers are not known: its 2000000000 layers",
	`{"num_experts": 8, "n_layers": 2, "n_dense_layers": 2}`:             "none of the model's 2 layers has experts",
	`{"n_layers": 2}`: "MoE layers are not known, since its config names no experts",
}

func TestDoubtfulConfigs(t *testing.T) {
	for text, want := range doubtfulConfigs {
		m, err := parseText(text)
		if got := fmt.Sprintf("error: %v; %v; %v", err, m.Lacks, m.Warnings); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", text, got, want)
		}
	}
}

func TestAnUnexpandedTildeIsExplained(t *testing.T) {
	if _, err := ReadModel("~/model"); !strings.Contains(fmt.Sprint(err), "write $HOME") {
		t.Errorf("got %v", err)
	}
}

func TestAHubNameIsPointedToItsPreset(t *testing.T) {
	if _, err := ReadModel("deepseek-ai/DeepSeek-R1"); !strings.HasSuffix(fmt.Sprint(err), "give --model=deepseek-r1") {
		t.Errorf("got %v", err)
	}
}

func TestAFolderWinsOverAnAlias(t *testing.T) {
	t.Chdir(t.TempDir())
	if m, err := ReadModel("DeepSeek-R1"); m.Name != "deepseek-v3" {
		t.Errorf("with no folder: got %+v, %v", m, err)
	}
	if err := os.Mkdir("DeepSeek-R1", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("DeepSeek-R1/params.json", []byte(`{"num_experts": 5}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if m, err := ReadModel("DeepSeek-R1"); m.Experts != 5 {
		t.Errorf("with a folder: got %+v, %v", m, err)
	}
}

func FuzzConfig(f *testing.F) {
	for _, test := range configs {
		f.Add(test.text)
	}
	for text := range doubtfulConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseText(text)
		grouped := m.Groups.Chosen > 0 && m.Groups.Chosen < m.Groups.Count
		sound := min(m.Experts, m.Hidden, m.TopK) >= 0 && len(m.MoELayers) <= m.Layers && (grouped || m.Groups == Groups{})
		if err == nil && (!sound || m.Experts < 2 && m.Lacks["experts"] == "") {
			t.Fatalf("accepted %+v", m)
		}
	})
}
