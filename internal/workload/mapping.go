package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"epbench/internal/workload/expertmap"
	"epbench/internal/workload/trace"
)

// The values of --expert-map that are not files.
const (
	Contiguous = "contiguous"
	Balanced   = "balanced"
	// BalancedGlobally never keeps groups on a node.
	BalancedGlobally = "balanced:global"
)

// Limits on a map, which every rank holds.
const (
	maxSlots    = 1 << 20
	maxMapSlots = 1 << 24 // over all layers
)

// A Map turns picks of experts into picks of slots. The zero Map is no map.
type Map struct {
	Experts int               // how many the router picks among
	Layers  []expertmap.Layer // by MoE layer, or one for all
	Groups  int               // how many groups were kept whole on nodes, or 0
	Digest  string            // set for a map that was read from a file
}

// A MapRequest is what the flags ask of a map.
type MapRequest struct {
	Name      string // a value of --expert-map
	Redundant int
	// RedundantAssumed says that Redundant is only a default, which a file may replace.
	RedundantAssumed bool
	// ExpertsAssumed says that the workload's experts are only a default, which an error should point out.
	ExpertsAssumed bool
}

// Wanted reports whether the request changes where any expert is.
func (r MapRequest) Wanted() bool { return r.Redundant > 0 || r.Name != Contiguous }

// WithMap returns the workload as an engine sees it: its Experts are the map's
// slots, and its routings pick those.
func (w Workload) WithMap(m Map) Workload {
	w.Map = m
	w.Experts = len(m.Layers[0])
	return w
}

// Unmapped undoes WithMap.
func (w Workload) Unmapped() Workload {
	w.Experts = cmp.Or(w.Map.Experts, w.Experts)
	w.Map = Map{}
	return w
}

// LayerOf says which MoE layer, counted from 0, a routing of the pool stands for.
func (w Workload) LayerOf(index int) int {
	if w.Replay.Layers != nil {
		return w.Replay.Layers[index]
	}
	return index % max(1, len(w.Map.Layers))
}

func (m Map) layer(layer int) expertmap.Layer { return m.Layers[layer%len(m.Layers)] }

// mapPicks replaces the experts in a rank's routing by slots.
func (w Workload) mapPicks(picks []int32, rank, index int) {
	rotation := expertmap.NewRotation(w.Map.layer(w.LayerOf(index)), w.Map.Experts, rank+index)
	for i, expert := range picks {
		if expert != Dropped {
			picks[i] = rotation.Slot(expert)
		}
	}
}

// UnmappedRows counts, by rank, the picks of routing number index that would go there with no map.
func (w Workload) UnmappedRows(routing Routing, index int) []int64 {
	layer := w.Map.layer(w.LayerOf(index))
	unmapped := w.Unmapped()
	rows := make([]int64, w.Ranks())
	for _, slot := range routing.Picks {
		if slot != Dropped {
			rows[unmapped.Owner(int(layer[slot]))]++
		}
	}
	return rows
}

// NewMap makes or reads the map for a workload that has none yet. The model may
// be zero, and the trace nil. nodeOf is by rank.
func (w Workload) NewMap(r MapRequest, model Model, t *trace.Trace, nodeOf []int, progress func()) (Map, error) {
	if w.Experts+r.Redundant > maxSlots {
		return Map{}, fmt.Errorf("%d experts and %d redundant ones are more than the limit of %d slots",
			w.Experts, r.Redundant, maxSlots)
	}
	switch r.Name {
	case Contiguous:
		return Map{Experts: w.Experts, Layers: []expertmap.Layer{expertmap.Contiguous(w.Experts, w.Experts+r.Redundant)}}, nil
	case Balanced:
		return w.balance(cmp.Or(w.Rule.Groups.Count, model.Groups.Count), t, ranksOf(w.Experts+r.Redundant, nodeOf), progress)
	case BalancedGlobally:
		return w.balance(0, t, ranksOf(w.Experts+r.Redundant, nodeOf), progress)
	}
	return w.readMap(r, model, t, nodeOf)
}

// ranksOf shares out slots as experts are shared out without a map.
func ranksOf(slots int, nodeOf []int) []expertmap.Rank {
	ranks := make([]expertmap.Rank, len(nodeOf))
	for rank, node := range nodeOf {
		first, count := shareOut(slots, len(nodeOf), rank)
		ranks[rank] = expertmap.Rank{FirstSlot: first, Slots: count, Node: node}
	}
	return ranks
}

func (w Workload) balance(groups int, t *trace.Trace, ranks []expertmap.Rank, progress func()) (Map, error) {
	m := Map{Experts: w.Experts}
	last := ranks[len(ranks)-1]
	if t != nil && len(t.Routed)*(last.FirstSlot+last.Slots) > maxMapSlots {
		return m, errMapTooLarge
	}
	loads, err := w.loads(t, progress)
	if err != nil {
		return m, err
	}
	if expertmap.KeepsGroups(w.Experts, groups, ranks) {
		m.Groups = groups
	}
	for _, load := range loads {
		m.Layers = append(m.Layers, expertmap.Balance(load[:w.Experts], groups, ranks))
		progress()
	}
	return m, nil
}

var errMapTooLarge = errors.New("has more than the limit of 2^24 slots over all layers")

// loads are by MoE layer and expert. A drawn routing has the same in every layer.
func (w Workload) loads(t *trace.Trace, progress func()) ([][]float64, error) {
	if t == nil {
		if chances := w.chances(0); chances != nil {
			return [][]float64{chances}, nil
		}
		return [][]float64{slices.Repeat([]float64{1}, w.Experts)}, nil
	}
	loads, err := t.Loads(progress)
	if t.Counts != nil {
		// Picks drawn from counts cannot give an expert more than one of each token's.
		for layer, counts := range loads {
			loads[layer] = chances(counts, w.TopK)
		}
	}
	return loads, err
}

func (w Workload) readMap(r MapRequest, model Model, t *trace.Trace, nodeOf []int) (Map, error) {
	if _, err := os.Stat(r.Name); errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(r.Name, "./") {
		return Map{}, fmt.Errorf("is neither a file nor %s, %s or %s", Contiguous, Balanced, BalancedGlobally)
	}
	file, err := expertmap.Read(r.Name)
	if err != nil {
		return Map{}, err
	}
	slots := w.Experts + r.Redundant
	// Servers give every rank as many slots, so a file that does not is more likely a mistake.
	if r.RedundantAssumed && file.Slots() > slots && file.Slots() <= maxSlots && file.Slots()%len(nodeOf) == 0 {
		slots = file.Slots()
	}
	layers, err := file.Layers(w.Experts, ranksOf(slots, nodeOf))
	if err != nil && r.ExpertsAssumed && (t == nil || t.Counts == nil) {
		return Map{}, fmt.Errorf("%w; there are %d experts by default; give --experts or --model", err, w.Experts)
	} else if err != nil {
		return Map{}, err
	}
	if len(layers)*slots > maxMapSlots || len(layers) > maxLayers {
		return Map{}, fmt.Errorf("%w, or more than %d layers", errMapTooLarge, maxLayers)
	}
	layers, err = routedLayers(layers, model, t)
	if err != nil {
		return Map{}, err
	}
	return Map{Experts: w.Experts, Layers: layers, Digest: expertmap.Digest(layers)}, nil
}

// routedLayers drops the rows of dense layers, which SGLang's maps have and vllm-ascend's do not.
func routedLayers(layers []expertmap.Layer, model Model, t *trace.Trace) ([]expertmap.Layer, error) {
	owner, all, routed := "model", model.Layers, model.MoELayers
	// A trace may leave out the dense layers too, and then only the model knows where they are.
	if t != nil && (len(t.Routed) != len(routed) || len(layers) != all) {
		owner, all, routed = "trace", t.Layers, t.Routed
	}
	if routed == nil || len(layers) == len(routed) {
		return layers, nil
	}
	if len(layers) != all {
		return nil, fmt.Errorf("has %d layers, but the %s has %d, of which %d are MoE layers", len(layers), owner, all, len(routed))
	}
	var kept []expertmap.Layer
	for _, layer := range routed {
		kept = append(kept, layers[layer])
	}
	return kept, nil
}
