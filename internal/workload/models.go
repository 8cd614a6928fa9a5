package workload

import (
	"slices"
	"strings"
)

// A Model is what a mixture-of-experts model says of a step. Whatever it does not say is zero.
type Model struct {
	Name          string
	Hidden        int // as dispatched
	Experts, TopK int
	Groups        Groups
	Layers        int // dense ones included
	Note          string
}

// Presets are the models that --model knows by name.
var Presets = []Model{
	{Name: "deepseek-v3", Hidden: 7168, Experts: 256, TopK: 8, Groups: Groups{Count: 8, Chosen: 4}},
	{Name: "deepseek-v4-pro", Hidden: 7168, Experts: 384, TopK: 6},
	{Name: "deepseek-v4-flash", Hidden: 4096, Experts: 256, TopK: 6},
	{Name: "kimi-k2", Hidden: 7168, Experts: 384, TopK: 8},
	{Name: "kimi-k3", Hidden: 3584, Experts: 896, TopK: 16, Note: "dispatches 3584 channels of its 7168"},
	{Name: "qwen3-235b", Hidden: 4096, Experts: 128, TopK: 8},
	{Name: "qwen3-30b", Hidden: 2048, Experts: 128, TopK: 8},
	{Name: "glm-5", Hidden: 6144, Experts: 256, TopK: 8},
	{Name: "gpt-oss-120b", Hidden: 2880, Experts: 128, TopK: 4},
	{Name: "mixtral-8x7b", Hidden: 4096, Experts: 8, TopK: 2},
	{Name: "llama4-maverick", Hidden: 5120, Experts: 128, TopK: 1},
}

// Preset finds one by name, in any case.
func Preset(name string) (model Model, found bool) {
	if i := slices.IndexFunc(Presets, func(m Model) bool { return strings.EqualFold(m.Name, name) }); i >= 0 {
		return Presets[i], true
	}
	return model, false
}
