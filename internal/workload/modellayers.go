package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxLayers = 4096

// layers returns the number of a config's layers, and which of them have experts.
func (c modelConfig) layers() (all int, moe []int, err error) {
	all, err = c.figure(layersKeys...)
	if err != nil {
		return 0, nil, err
	}
	marks := c.layerMarks()
	all = cmp.Or(all, len(marks))
	if all > maxLayers {
		return 0, nil, fmt.Errorf("its %d layers are more than the limit of %d", all, maxLayers)
	}
	hasExperts := func(layer int) bool { return layer < len(marks) && marks[layer] }
	if listed := c.layerList("moe_layers", "moe_layers_enum"); marks == nil && listed != nil {
		hasExperts = func(layer int) bool { return slices.Contains(listed, layer) }
	} else if marks == nil {
		hasExperts, err = c.layerRule()
		if err != nil {
			return all, nil, err
		}
	}
	for layer := range all {
		if hasExperts(layer) {
			moe = append(moe, layer)
		}
	}
	return all, moe, nil
}

// layerMarks says of each layer whether it has experts, if the config has an entry for each.
func (c modelConfig) layerMarks() (marks []bool) {
	for _, key := range []string{"mlp_layer_types", "moe_layer_freq", "layers_block_type", "layer_types"} {
		entries, _ := c.value(key).([]any)
		marks = nil
		for _, entry := range entries {
			marks = append(marks, entry == "sparse" || entry == "moe" || entry == "hash_moe" || entry == json.Number("1"))
		}
		// Most models' layer types are kinds of attention, which say nothing of experts.
		if slices.Contains(marks, true) {
			return marks
		}
	}
	pattern, _ := c.value("hybrid_override_pattern").(string)
	if !strings.Contains(pattern, "E") {
		return nil
	}
	marks = nil
	for _, letter := range pattern {
		marks = append(marks, letter == 'E')
	}
	return marks
}

// layerList reads layers' numbers from a list, or from a string with commas.
func (c modelConfig) layerList(keys ...string) (layers []int) {
	for _, key := range keys {
		for word := range strings.FieldsFuncSeq(fmt.Sprint(c.value(key)), func(r rune) bool { return strings.ContainsRune("[], ", r) }) {
			if layer, err := strconv.Atoi(word); err == nil {
				layers = append(layers, layer)
			}
		}
	}
	return layers
}

// layerRule joins the ways in which families space their MoE layers. Each sets only its own keys.
func (c modelConfig) layerRule() (hasExperts func(layer int) bool, err error) {
	figure := func(keys ...string) int {
		value, problem := c.figure(keys...)
		err = cmp.Or(err, problem)
		return value
	}
	dense := figure(denseKeys...)
	period := max(1, figure(slices.Concat(firstOfKeys, []string{"expert_layer_period"})...))
	offset := figure("expert_layer_offset")
	if step := figure(lastOfKeys...); step > 1 {
		period = step
		offset = step - 1
	}
	last := maxLayers
	if ends := c.layerList("moe_layer_end_index"); ends != nil && ends[0] >= 0 {
		last = ends[0]
	}
	denseOnly := c.layerList("mlp_only_layers")
	return func(layer int) bool {
		return layer >= dense && layer <= last && layer%period == offset && !slices.Contains(denseOnly, layer)
	}, err
}
