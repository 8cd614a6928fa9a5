package workload

import (
	"fmt"
	"strings"
	"testing"
)

var configs = map[string]Model{
	`{"name": "a \" NaN", "time_step_limit": [-Infinity, Infinity], "num_local_experts": 72}`: {Experts: 72},
	`{"hidden_size": 7168, "n_routed_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "num_hidden_layers": 61}`: {
		Hidden: 7168, Experts: 256, TopK: 8, Groups: Groups{8, 4}, Layers: 61},
	`{"hidden_size": 64, "n_routed_experts": null, "num_experts": 384, "num_experts_per_tok": 8.0, "n_group": 1, "topk_group": 1}`: {
		Hidden: 64, Experts: 384, TopK: 8},
	`{"vision_config": {"hidden_size": 1408, "num_experts": 3}, "hidden_size": 9, "text_config": {"hidden_size": 5120, "num_local_experts": 128, "num_experts_per_tok": 1}}`: {
		Hidden: 5120, Experts: 128, TopK: 1},
	`{"text_config": {"hidden_size": 7168, "routed_expert_hidden_size": 3584, "num_experts": 896, "num_experts_per_token": 16, "num_expert_group": 4, "topk_group": 2}}`: {
		Hidden: 3584, Experts: 896, TopK: 16, Groups: Groups{4, 2}},
	`{"thinker_config": {"text_config": {"hidden_size": 32, "num_experts": 64, "moe_topk": [8, 8]}}}`: {Hidden: 32, Experts: 64, TopK: 8},
	`{"num_experts": 64, "moe_topk": [8, 8], "n_group": false, "topk_group": false}`:                  {Experts: 64, TopK: 8},
	`{"hidden_size": 64, "moe_hidden_size": 32, "num_local_experts": 8}`:                              {Hidden: 32, Experts: 8},
	"\ufeff{\r\n\"num_experts\": 4}\r\n":                                                              {Experts: 4},
}

var badConfigs = map[string]string{
	`{"num_experts": 8, "n_group": NaN}`:         `its n_group is "NaN",`,
	`{"hidden_size": 4096}`:                      "has no experts",
	`{"num_local_experts": 0}`:                   "has no experts",
	`{"vision_config": {"num_experts": 8}}`:      "has no experts",
	`{"num_experts": 1, "moe_topk": [1, 1]}`:     "has no experts",
	`null`:                                       "has no experts",
	`{"num_experts": -8}`:                        "its num_experts is -8,",
	`{"num_experts": 8, "hidden_size": 1.5}`:     "its hidden_size is 1.5,",
	`{"num_experts": "many"}`:                    `its num_experts is "many",`,
	`{"num_experts": 8, "moe_topk": [2, 4]}`:     "its moe_topk is [2,4],",
	`{"num_experts": 8, "moe_topk": [[2], [2]]}`: "its moe_topk is [[2],[2]],",
	`{"num_experts": 8`:                          "is truncated",
	"{\n\"num_experts\": 8,\n}":                  "is not JSON: line 3",
	`{"num_experts": 8} {}`:                      "more text after",
	`[8]`:                                        "has a JSON array",
}

func parseText(text string) (Model, error) {
	return parseModel(strings.NewReader(text), int64(len(text)))
}

func TestConfigs(t *testing.T) {
	for text, want := range configs {
		if got, err := parseText(text); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
	for text, want := range badConfigs {
		if _, err := parseText(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnUnexpandedTildeIsExplained(t *testing.T) {
	if _, err := ReadModel("~/model"); !strings.Contains(fmt.Sprint(err), "write $HOME") {
		t.Errorf("got %v", err)
	}
}

func FuzzConfig(f *testing.F) {
	for text := range configs {
		f.Add(text)
	}
	for text := range badConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseText(text)
		grouped := m.Groups.Chosen > 0 && m.Groups.Chosen < m.Groups.Count
		if err == nil && (m.Experts < 1 || min(m.Hidden, m.TopK, m.Layers) < 0 || !grouped && m.Groups != Groups{}) {
			t.Fatalf("accepted %+v", m)
		}
	})
}
