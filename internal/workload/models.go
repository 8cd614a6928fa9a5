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
	// ZeroExperts have the ids after the other experts'. A token that picks one stays where it is.
	ZeroExperts int
	Groups      Groups
	Layers      int   // dense ones included
	MoELayers   []int // which of them have experts

	// Aliases and Note are a preset's.
	Aliases []string
	Note    string

	// Lacks says, by flag, why a config gives no value for it.
	Lacks    map[string]string
	Warnings []string
}

// Presets are the models that --model knows by name.
var Presets = []Model{
	{
		Name: "deepseek-v3", Hidden: 7168, Experts: 256, TopK: 8, Layers: 61, MoELayers: layersFrom(3, 61, 1),
		Groups: Groups{Count: 8, Chosen: 4}, Aliases: []string{"deepseek-r1", "deepseek-v3.1", "deepseek-v3.2"},
	},
	{Name: "deepseek-v4-pro", Hidden: 7168, Experts: 384, TopK: 6, Layers: 61, MoELayers: layersFrom(0, 61, 1)},
	{Name: "deepseek-v4-flash", Hidden: 4096, Experts: 256, TopK: 6, Layers: 43, MoELayers: layersFrom(0, 43, 1)},
	{
		Name: "kimi-k2", Hidden: 7168, Experts: 384, TopK: 8, Layers: 61, MoELayers: layersFrom(1, 61, 1),
		Aliases: []string{"kimi-k2-thinking", "kimi-k2.5"},
	},
	{
		Name: "kimi-k3", Hidden: 3584, Experts: 896, TopK: 16, Layers: 93, MoELayers: layersFrom(1, 93, 1),
		Note: "dispatches 3584 channels of its 7168",
	},
	{
		Name: "qwen3-235b", Hidden: 4096, Experts: 128, TopK: 8, Layers: 94, MoELayers: layersFrom(0, 94, 1),
		Aliases: []string{"qwen3-235b-a22b"},
	},
	{
		Name: "qwen3-30b", Hidden: 2048, Experts: 128, TopK: 8, Layers: 48, MoELayers: layersFrom(0, 48, 1),
		Aliases: []string{"qwen3-30b-a3b"},
	},
	{
		Name: "glm-5", Hidden: 6144, Experts: 256, TopK: 8, Layers: 78, MoELayers: layersFrom(3, 78, 1),
		Aliases: []string{"glm-5.1"},
	},
	{Name: "gpt-oss-120b", Hidden: 2880, Experts: 128, TopK: 4, Layers: 36, MoELayers: layersFrom(0, 36, 1)},
	{
		Name: "mixtral-8x7b", Hidden: 4096, Experts: 8, TopK: 2, Layers: 32, MoELayers: layersFrom(0, 32, 1),
		Aliases: []string{"mixtral"},
	},
	{
		Name: "llama4-maverick", Hidden: 5120, Experts: 128, TopK: 1, Layers: 48, MoELayers: layersFrom(1, 48, 2),
		Aliases: []string{"llama-4-maverick"},
	},
}

func layersFrom(first, end, step int) (layers []int) {
	for layer := first; layer < end; layer += step {
		layers = append(layers, layer)
	}
	return layers
}

// Preset finds one by name, in any case.
func Preset(name string) (model Model, found bool) {
	return findPreset(func(m Model) bool { return strings.EqualFold(m.Name, name) })
}

func presetByAlias(alias string) (model Model, found bool) {
	return findPreset(func(m Model) bool { return slices.Contains(m.Aliases, strings.ToLower(alias)) })
}

func findPreset(matches func(Model) bool) (model Model, found bool) {
	if i := slices.IndexFunc(Presets, matches); i >= 0 {
		return Presets[i], true
	}
	return model, false
}
