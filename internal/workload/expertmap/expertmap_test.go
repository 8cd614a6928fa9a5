package expertmap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// evenRanks puts rank r on node r mod nodes, as a cyclic launch does.
func evenRanks(count, slotsEach, nodes int) (ranks []Rank) {
	for rank := range count {
		ranks = append(ranks, Rank{FirstSlot: rank * slotsEach, Slots: slotsEach, Node: rank % nodes})
	}
	return ranks
}

func rankLoads(layer Layer, load []float64, ranks []Rank) []float64 {
	copies := layer.Copies(len(load))
	loads := make([]float64, len(ranks))
	for i, rank := range ranks {
		for _, expert := range layer[rank.FirstSlot:][:rank.Slots] {
			loads[i] += load[expert] / float64(copies[expert])
		}
	}
	return loads
}

func TestBalanceCopiesTheBusiestAndLevelsTheRanks(t *testing.T) {
	load := []float64{10, 60, 10, 40}
	ranks := evenRanks(2, 3, 1)
	layer := Balance(load, 0, ranks)
	if got := fmt.Sprint(layer.Copies(4), rankLoads(layer, load, ranks)); got != "[1 2 1 2] [60 60]" {
		t.Errorf("the map %v has the copies and loads %s", layer, got)
	}
}

func TestBalanceHoldsEveryExpertAndKeepsGroupsOnANode(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		nodes := 1 + rng.IntN(4)
		groups := 1 + rng.IntN(8)
		groupSize := 1 + rng.IntN(6)
		load := make([]float64, groups*groupSize)
		for expert := range load {
			load[expert] = float64(rng.IntN(4) * rng.IntN(100))
		}
		count := nodes * (1 + rng.IntN(4))
		ranks := evenRanks(count, (len(load)+count-1)/count+rng.IntN(3), nodes)
		layer := Balance(load, groups, ranks)
		if slices.Contains(layer.Copies(len(load)), 0) {
			t.Fatalf("%v omits one of %d experts", layer, len(load))
		}
		keeps := nodes > 1 && groups%nodes == 0
		if KeepsGroups(len(load), groups, ranks) != keeps {
			t.Fatalf("%d groups on %d nodes: KeepsGroups is %v", groups, nodes, !keeps)
		}
		nodeOfGroup := map[int]int{}
		for slot, expert := range layer {
			node := ranks[slot/ranks[0].Slots].Node
			if first, seen := nodeOfGroup[int(expert)/groupSize]; keeps && seen && first != node {
				t.Fatalf("%v splits expert %d's group of %d over %d nodes", layer, expert, groupSize, nodes)
			}
			nodeOfGroup[int(expert)/groupSize] = node
		}
	}
}

func TestGroupsArePackedByLoad(t *testing.T) {
	load := []float64{9, 9, 8, 8, 2, 2, 1, 1}
	ranks := evenRanks(2, 4, 2)
	if got := rankLoads(Balance(load, 4, ranks), load, ranks); !slices.Equal(got, []float64{20, 20}) {
		t.Errorf("the nodes' loads are %v", got)
	}
	small := []Rank{{FirstSlot: 0, Slots: 6}, {FirstSlot: 6, Slots: 2, Node: 1}}
	if KeepsGroups(8, 4, small) {
		t.Error("a node with 2 slots is to hold 4 experts")
	}
}

func TestARotationTakesCopiesInTurn(t *testing.T) {
	for skip, want := range []string{"[3 1 0 2 3]", "[0 1 2 3 0]", "[2 1 3 0 2]"} {
		rotation := NewRotation(Layer{0, 1, 0, 0}, 2, skip)
		var got []int32
		for _, expert := range []int32{0, 1, 0, 0, 0} {
			got = append(got, rotation.Slot(expert))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("skipping %d: got %v, want %s", skip, got, want)
		}
	}
}

func ascend(devices ...string) string {
	var entries []string
	for _, experts := range devices {
		entries = append(entries, fmt.Sprintf(`{"device_expert": %s}`, experts))
	}
	return fmt.Sprintf(`{"layer_list": [{"device_list": [%s]}]}`, strings.Join(entries, ","))
}

// layersOf reads a map of 3 experts, for 2 ranks of 2 slots.
func layersOf(text string) ([]Layer, error) {
	file, err := parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return file.Layers(3, evenRanks(2, 2, 1))
}

var goodFiles = []string{
	`{"physical_to_logical_map": [[2, 0, 1, 2], [0, 1, 1, 2]], "logical_count": [[1, 2, 3]]}`,
	`{"last_physical_to_logical_map": [[2, 0, 1, 2.0], [0, 1, 1, 2]]}`,
	`[[2, 0, 1, 2], [0, 1, 1, 2]]`,
	`{"moe_layer_count": 2, "layer_list": [
		{"layer_id": 1, "device_count": 2, "device_list": [
			{"device_id": 0, "device_expert": [0, 1]}, {"device_id": 1, "device_expert": [1, 2]}]},
		{"layer_id": 0, "device_count": 2, "device_list": [
			{"device_id": 1, "device_expert": [1, 2]}, {"device_id": 0, "device_expert": [2, 0]}]}]}`,
}

func TestEveryFormatReadsAlike(t *testing.T) {
	for _, text := range goodFiles {
		if layers, err := layersOf(text); fmt.Sprint(layers) != "[[2 0 1 2] [0 1 1 2]]" {
			t.Errorf("%s: got %v, %v", text, layers, err)
		}
	}
	if Digest([]Layer{{0, 1}}) == Digest([]Layer{{1, 0}}) {
		t.Error("two maps have one digest")
	}
}

var badFiles = map[string]string{
	`[[0, 1, 2, 0], [0, 2, 2, 0]]`:  "layer 1 has no slot for expert 1",
	`[[0, 1, 2, 0], [0, 1, 2]]`:     "layer 1 has 3 slots, but 3 experts and --redundant-experts=1 make 4",
	`[[0, 1, 2, 0], [0, 1, 3, 2]]`:  "expert id 3 at layer 1, slot 2 is out of range",
	`[[0, 1, 2, -1]]`:               "expert id -1 at layer 0, slot 3",
	`[[0, 1, 2, 4294967296]]`:       "expert id 4294967296 at",
	`[[0, 1, 2, null]]`:             "layer 0, slot 3 does not hold a whole number",
	`[[0, 1, 2.5, 2]]`:              "layer 0, slot 2 does not hold a whole number",
	`[[0, "1", 2, 2]]`:              "layer 0, slot 1 does not hold a whole number",
	`[0, 1, 2, 0]`:                  "a map is [layers, slots]",
	`[[0, 1, 2, 0]`:                 "is truncated",
	`[[0, 1, 2, 0]] [[0, 1, 2, 0]]`: "has more text",
	`{"map": [[0, 1, 2, 0]]}`:       "has no layers under physical_to_logical_map",
	`[]`:                            "has no layers",

	ascend("[0, 1]", "[2, 7]"):                   "expert id 7 at layer 0, device 1, slot 1",
	ascend("[0, 1, 2]", "[2]"):                   "layer 0, device 0 has 3 slots, but its rank has 2",
	ascend("[0]", "[1]", "[2]", "[0]"):           "layer 0 is for 4 devices, but there are 2 ranks",
	`{"moe_layer_count": 2, "layer_list": [{}]}`: "its moe_layer_count is 2, but its layer_list has 1",
	`{"layer_list": [{"device_count": 2}]}`:      "layer 0 has a device_count of 2, but lists 0",
}

func TestBadFiles(t *testing.T) {
	for text, want := range badFiles {
		if _, err := layersOf(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzRead wants any map that is accepted to give every expert a slot that holds it.
func FuzzRead(f *testing.F) {
	for _, text := range goodFiles {
		f.Add(text)
	}
	for text := range badFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		layers, _ := layersOf(text)
		for _, layer := range layers {
			for expert := range int32(3) {
				if slot := NewRotation(layer, 3, 1).Slot(expert); layer[slot] != expert {
					t.Fatalf("%v sends expert %d to slot %d", layer, expert, slot)
				}
			}
		}
	})
}
