package workload

// A Flow is the picks that a rank must have room for: those that it receives,
// and those of its own that leave the rank and its node.
type Flow struct{ In, OffRank, OffNode float64 }

// Flows gives each rank's, without drawing anything. nodeOf is by rank.
func (w Workload) Flows(nodeOf []int) []Flow {
	if w.Replay.Flows != nil {
		return w.Replay.Flows
	}
	most := w.meanFlows(w.pull(0), nodeOf)
	for index := 1; index < max(len(w.Replay.Counts), min(len(w.Map.Layers), w.PoolSize())); index++ {
		for rank, f := range w.meanFlows(w.pull(index), nodeOf) {
			most[rank] = Flow{max(most[rank].In, f.In), max(most[rank].OffRank, f.OffRank), max(most[rank].OffNode, f.OffNode)}
		}
	}
	return most
}

// meanFlows divides each source's picks among the ranks that it may pick, in proportion to their pull.
func (w Workload) meanFlows(pull []float64, nodeOf []int) []Flow {
	var allPull float64
	nodePull := map[int]float64{}
	for rank := range pull {
		allPull += pull[rank]
		nodePull[nodeOf[rank]] += pull[rank]
	}
	flows := make([]Flow, w.Ranks())
	var picksPerPull float64
	kind := w.Rule.Kind
	if w.Map.Layers != nil { // which may move a rank's own experts anywhere
		kind = Uniform
	}
	for rank, tokens := range w.Tokens {
		picks := float64(tokens) * float64(w.TopK) * (1 - w.Drop)
		if kind == Local || picks == 0 || allPull == 0 {
			flows[rank].In = picks
			continue
		}
		each := picks / allPull
		if kind == Remote {
			each = picks / (allPull - pull[rank])
			flows[rank].In = -each * pull[rank]
		}
		flows[rank].OffRank, flows[rank].OffNode = each*(allPull-pull[rank]), each*(allPull-nodePull[nodeOf[rank]])
		picksPerPull += each
	}
	for rank := range flows {
		flows[rank].In += picksPerPull * pull[rank]
	}
	return flows
}

func (w Workload) pull(index int) []float64 {
	pull := make([]float64, w.Ranks())
	chances := w.Unmapped().chances(index)
	if w.Map.Layers != nil {
		layer := w.Map.layer(w.LayerOf(index))
		copies := layer.Copies(w.Map.Experts)
		for slot, expert := range layer {
			chance := 1.0
			if chances != nil {
				chance = chances[expert]
			}
			pull[w.Owner(slot)] += chance / float64(copies[expert])
		}
		return pull
	}
	if chances != nil {
		for expert, chance := range chances[:w.Experts] {
			pull[w.Owner(expert)] += chance
		}
		return pull
	}
	for rank := range pull {
		_, experts := w.ExpertsOf(rank)
		pull[rank] = float64(experts)
	}
	return pull
}
