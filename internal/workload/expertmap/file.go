package expertmap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"epbench/internal/device"
	"epbench/internal/infile"
)

const maxFileSize = 256 << 20

// A File is a map as a server saved it. Its errors complete a sentence that starts with the file's name.
type File struct {
	rows [][]id // by layer and slot
	// devices are the slots of each device in each layer, if the format tells.
	devices [][]int
}

// An id is whatever stands in a slot. It is judged later, when its position can be named.
type id float64

func (i *id) UnmarshalJSON(text []byte) error {
	number := math.NaN() // null leaves it unchanged
	_ = json.Unmarshal(text, &number)
	*i = id(number)
	return nil
}

// saved has the keys of both formats.
type saved struct {
	// SGLang's, whose recorder calls the map that was in force "last".
	Map     [][]id `json:"physical_to_logical_map"`
	LastMap [][]id `json:"last_physical_to_logical_map"`

	// vllm-ascend's.
	LayerCount *int          `json:"moe_layer_count"`
	Layers     []ascendLayer `json:"layer_list"`
}

type ascendLayer struct {
	ID          int            `json:"layer_id"`
	DeviceCount *int           `json:"device_count"`
	Devices     []ascendDevice `json:"device_list"`
}

type ascendDevice struct {
	ID      int  `json:"device_id"`
	Experts []id `json:"device_expert"`
}

// Read reads SGLang's physical_to_logical_map, bare or under its key, or vllm-ascend's expert map.
func Read(path string) (File, error) {
	if infile.NamedForTorch(path) {
		return File{}, infile.TorchError(path, "physical_to_logical_map", "map.json")
	}
	text, err := infile.Read(path, maxFileSize)
	if err != nil {
		return File{}, err
	}
	return parse(text)
}

func parse(text []byte) (File, error) {
	var s saved
	var into any = &s
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		into = &s.Map
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(into); err != nil {
		return File{}, fmt.Errorf("%w; a map is [layers, slots] in JSON", infile.ExplainJSON(err, text))
	}
	switch {
	case decoder.More():
		return File{}, errors.New("has more text after its JSON")
	case len(s.Map) > 0:
		return File{rows: s.Map}, nil
	case len(s.LastMap) > 0:
		return File{rows: s.LastMap}, nil
	case len(s.Layers) > 0:
		return s.fromAscend()
	}
	return File{}, errors.New("has no layers under physical_to_logical_map (SGLang) or layer_list (vllm-ascend)")
}

func (s saved) fromAscend() (f File, err error) {
	if s.LayerCount != nil && *s.LayerCount != len(s.Layers) {
		return f, fmt.Errorf("its moe_layer_count is %d, but its layer_list has %d layers", *s.LayerCount, len(s.Layers))
	}
	slices.SortStableFunc(s.Layers, func(a, b ascendLayer) int { return cmp.Compare(a.ID, b.ID) })
	for i, layer := range s.Layers {
		if layer.DeviceCount != nil && *layer.DeviceCount != len(layer.Devices) {
			return f, fmt.Errorf("layer %d has a device_count of %d, but lists %d", i, *layer.DeviceCount, len(layer.Devices))
		}
		slices.SortStableFunc(layer.Devices, func(a, b ascendDevice) int { return cmp.Compare(a.ID, b.ID) })
		var row []id
		sizes := []int{}
		for _, d := range layer.Devices {
			row = append(row, d.Experts...)
			sizes = append(sizes, len(d.Experts))
		}
		f.rows = append(f.rows, row)
		f.devices = append(f.devices, sizes)
	}
	return f, nil
}

// Slots is the length of the first layer.
func (f File) Slots() int { return len(f.rows[0]) }

// Layers returns the map, or says where it does not fit these experts and ranks.
func (f File) Layers(experts int, ranks []Rank) ([]Layer, error) {
	var layers []Layer
	slots := slotsOf(ranks)
	for i, row := range f.rows {
		if len(row) != slots {
			return nil, fmt.Errorf("layer %d has %d slots, but %d experts and --redundant-experts=%d make %d",
				i, len(row), experts, slots-experts, slots)
		}
		if err := f.checkDevices(i, ranks); err != nil {
			return nil, err
		}
		layer := make(Layer, slots)
		for slot, expert := range row {
			if float64(expert) != math.Trunc(float64(expert)) {
				return nil, fmt.Errorf("%s does not hold a whole number", f.position(i, slot))
			}
			if expert < 0 || expert >= id(experts) {
				return nil, fmt.Errorf("expert id %.0f at %s is out of range: there are %d experts",
					expert, f.position(i, slot), experts)
			}
			layer[slot] = int32(expert)
		}
		if missing := slices.Index(layer.Copies(experts), 0); missing >= 0 {
			return nil, fmt.Errorf("layer %d has no slot for expert %d of the %d", i, missing, experts)
		}
		layers = append(layers, layer)
	}
	return layers, nil
}

func (f File) checkDevices(layer int, ranks []Rank) error {
	if f.devices == nil {
		return nil
	}
	if len(f.devices[layer]) != len(ranks) {
		return fmt.Errorf("layer %d is for %d devices, but there are %d ranks", layer, len(f.devices[layer]), len(ranks))
	}
	for i, slots := range f.devices[layer] {
		if slots != ranks[i].Slots {
			return fmt.Errorf("layer %d, device %d has %d slots, but its rank has %d", layer, i, slots, ranks[i].Slots)
		}
	}
	return nil
}

// position names a slot as its file does.
func (f File) position(layer, slot int) string {
	if f.devices == nil {
		return fmt.Sprintf("layer %d, slot %d", layer, slot)
	}
	holder := 0
	for ; slot >= f.devices[layer][holder]; holder++ {
		slot -= f.devices[layer][holder]
	}
	return fmt.Sprintf("layer %d, device %d, slot %d", layer, holder, slot)
}

// Digest is the same for the same layers in any format.
func Digest(layers []Layer) string {
	var sum uint32
	for _, layer := range layers {
		sum = crc32.Update(sum, crc32.IEEETable, device.AsBytes([]int32(layer)))
	}
	return fmt.Sprintf("%dx%d-%08x", len(layers), len(layers[0]), sum)
}
