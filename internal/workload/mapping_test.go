package workload

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/workload/expertmap"
	"epbench/internal/workload/trace"
)

// mapped puts all ranks on one node, and cuts the trace if there is one.
func mapped(t *testing.T, w Workload, request MapRequest, recorded *trace.Trace) (byRank []Workload) {
	t.Helper()
	nodeOf := make([]int, w.Ranks())
	m, err := w.NewMap(request, Model{}, recorded, nodeOf, func() {})
	if err != nil {
		t.Fatal(err)
	}
	if recorded == nil {
		return slices.Repeat([]Workload{w.WithMap(m)}, w.Ranks())
	}
	byRank, _ = replayedAs(t, recorded, w.WithMap(m), 100)
	return byRank
}

// imbalances are those of one routing, with the map and without it.
func imbalances(byRank []Workload, index int) (with, without float64) {
	rows := make([]float64, len(byRank))
	unmapped := make([]float64, len(byRank))
	var all float64
	for rank, w := range byRank {
		for _, slot := range w.Route(rank, index).Picks {
			rows[w.Owner(int(slot))]++
			all++
		}
		for owner, count := range w.UnmappedRows(w.Route(rank, index), index) {
			unmapped[owner] += float64(count)
		}
	}
	mean := all / float64(len(byRank))
	return slices.Max(rows) / mean, slices.Max(unmapped) / mean
}

// With no map, rank 0 gets one pick of every token for expert 0, and 46% of the other seven: 8.5 times the mean.
func TestRedundantExpertsLevelAZipfLoad(t *testing.T) {
	w := Workload{Shape: Shape{Tokens: slices.Repeat([]int{512}, 16), TopK: 8, Experts: 256}, Rule: Rule{Kind: Zipf, Exponent: 1}}
	byRank := mapped(t, w, MapRequest{Name: Balanced, Redundant: 32}, nil)
	with, without := imbalances(byRank, 0)
	if with > 1.05 || without < 8.4 || without > 8.6 {
		t.Errorf("the imbalance is %.3f, and %.3f without the map", with, without)
	}
	for rank, flow := range byRank[0].Flows(make([]int, 16)) {
		if flow.In < 0.95*4096 || flow.In > 1.05*4096 {
			t.Errorf("rank %d is to have room for %.0f picks, and the mean is 4096", rank, flow.In)
		}
	}
}

func TestAMapKeepsThePicksAndSharesThemEvenly(t *testing.T) {
	plain := Workload{Shape: Shape{Tokens: []int{300, 7, 0}, TopK: 3, Experts: 8}, Rule: Rule{Kind: Zipf, Exponent: 1}, Drop: 0.1}
	for _, name := range []string{Contiguous, Balanced} {
		w := mapped(t, plain, MapRequest{Name: name, Redundant: 11}, nil)[0]
		layer := w.Map.Layers[0]
		want := plain.Route(0, 5)
		got := w.Route(0, 5)
		for pick, slot := range got.Picks {
			if slot == Dropped && want.Picks[pick] != Dropped || slot != Dropped && layer[slot] != want.Picks[pick] {
				t.Fatalf("%s: pick %d of expert %d went to slot %d of %v", name, pick, want.Picks[pick], slot, layer)
			}
		}
		byExpert := map[int32][]int{}
		for slot, count := range tally(t, w, 0, 5) {
			byExpert[layer[slot]] = append(byExpert[layer[slot]], count)
		}
		for expert, counts := range byExpert {
			if slices.Max(counts) > slices.Min(counts)+1 {
				t.Errorf("%s: expert %d's copies got %v", name, expert, counts)
			}
		}
	}
}

func TestSingleTokensDoNotAllTakeTheSameCopy(t *testing.T) {
	w := Workload{Shape: Shape{Tokens: []int{1, 1, 1, 1}, TopK: 1, Experts: 1}}
	if with, without := imbalances(mapped(t, w, MapRequest{Name: Contiguous, Redundant: 3}, nil), 0); with != 1 || without != 4 {
		t.Errorf("the imbalance is %g, and %g without the map", with, without)
	}
}

// In layer 1 every token picks rank 0's experts, and in layer 2 rank 1's.
func TestEachLayerOfATraceIsBalancedByItsOwnLoad(t *testing.T) {
	shape := Shape{Tokens: []int{20, 20}, TopK: 2, Experts: 4}
	for name, recorded := range map[string]*trace.Trace{
		"picks":  mustTrace(t, "routed_experts", slices.Repeat([][][]int{{{0, 0}, {0, 1}, {2, 3}}}, 80), 4),
		"counts": mustTrace(t, "logical_count", slices.Repeat([][][]int{{{0, 0, 0, 0}, {5, 5, 0, 0}, {0, 0, 7, 7}}}, 2), 4),
	} {
		byRank := mapped(t, Workload{Shape: shape, Rule: Rule{Kind: Traced}}, MapRequest{Name: Balanced, Redundant: 2}, recorded)
		if got := fmt.Sprint(byRank[0].Map.Layers[0].Copies(4), byRank[0].Map.Layers[1].Copies(4)); got != "[2 2 1 1] [1 1 2 2]" {
			t.Errorf("%s: the copies are %s", name, got)
		}
		for index := range 4 {
			layer := index % 2
			var picked [4]int
			for _, slot := range byRank[1].Route(1, index).Picks {
				picked[byRank[1].Map.Layers[layer][slot]]++
			}
			if picked != [][4]int{{20, 20, 0, 0}, {0, 0, 20, 20}}[layer] {
				t.Errorf("%s, routing %d: the experts in the slots picked got %v", name, index, picked)
			}
			if with, without := imbalances(byRank, index); with != 1 || without != 2 {
				t.Errorf("%s, routing %d: the imbalance is %g, and %g without the map", name, index, with, without)
			}
		}
	}
}

// tellingMap saves a map of 300 experts, in which each layer's last slot holds the layer's number.
func tellingMap(t *testing.T, layers int) string {
	t.Helper()
	var rows []expertmap.Layer
	for layer := range layers {
		rows = append(rows, append(expertmap.Contiguous(300, 301), int32(layer)))
	}
	text, _ := json.Marshal(rows)
	path := filepath.Join(t.TempDir(), "map.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFilesLayersAreMatchedToTheRouting(t *testing.T) {
	model := Model{Layers: 5, MoELayers: []int{1, 3, 4}}
	for _, test := range []struct {
		layers int
		model  Model
		trace  *trace.Trace
		want   string
	}{
		{2, Model{}, nil, "[0 1]"},
		{5, model, nil, "[1 3 4]"},
		{3, model, nil, "[0 1 2]"},
		{4, model, nil, "has 4 layers, but the model has 5, of which 3 are MoE layers"},
		{4, Model{}, telling(t, 2, 4, 0, 2), "[1 3]"},
		{2, model, telling(t, 2, 4, 0, 2), "[0 1]"},
		{5, model, telling(t, 2, 3), "[1 3 4]"},
		{1, Model{}, telling(t, 2, 4, 0, 2), "has 1 layers, but the trace has 4, of which 2 are MoE layers"},
	} {
		w := Workload{Shape: Shape{Tokens: []int{1, 1}, TopK: 2, Experts: 300}}
		request := MapRequest{Name: tellingMap(t, test.layers), RedundantAssumed: true}
		m, err := w.NewMap(request, test.model, test.trace, []int{0, 0}, func() {})
		var rows []int32
		for _, layer := range m.Layers {
			rows = append(rows, layer[301])
		}
		if got := fmt.Sprint(rows, err); !strings.Contains(got, test.want) {
			t.Errorf("%d layers: got %s, want %s", test.layers, got, test.want)
		}
	}
}

func TestDrawnRoutingsGoThroughEveryLayerOfAMap(t *testing.T) {
	w := Workload{Shape: Shape{Tokens: []int{1}, TopK: 1, Experts: 2}, Rule: Rule{Kind: Zipf, Exponent: 10}}
	w = w.WithMap(Map{Experts: 2, Layers: []expertmap.Layer{{0, 1, 1}, {1, 0, 1}, {1, 1, 0}}})
	var slots []int32
	for index := range w.PoolSize() {
		slots = append(slots, w.Route(0, index).Picks...)
	}
	if want := slices.Repeat([]int32{0, 1, 2}, 6); !slices.Equal(slots, want) {
		t.Errorf("expert 0's picks went to the slots %v", slots)
	}
}

func TestAForwardPassCountsEachLayerOnce(t *testing.T) {
	steps := []time.Duration{100, 10, 300, 20, 200}
	traced := Workload{Replay: Replay{Routings: 4, Layers: []int{0, 1, 0, 1}}}
	if got, covered := traced.ForwardTime(2, steps, 3); got != 200+15 || covered != 2 {
		t.Errorf("two traced layers take %d", got)
	}
	if got, covered := (Workload{}).ForwardTime(58, steps, 11); got != 58*126 || covered != 58 {
		t.Errorf("58 drawn layers take %d", got)
	}
}

func TestCountsOfZeroExpertsCauseNoTraffic(t *testing.T) {
	recorded, err := traceAs(t, []byte(`{"logical_count": [[1, 2, 1]]}`), trace.Expected{Experts: 2, ZeroExperts: 1})
	if err != nil {
		t.Fatal(err)
	}
	byRank, _ := replayed(t, recorded, Shape{Tokens: []int{4000}, TopK: 1, Experts: 2}, 9)
	counts := tally(t, byRank[0], 0, 0)
	expectShare(t, "the picks that travel", counts[0]+counts[1], 4000, 0.75)
}
