package workload

// A Flow is the picks that a rank must have room for: those that it receives,
// and those of its own that leave the rank and its node.
type Flow struct{ In, OffRank, OffNode float64 }

// Flows returns each rank's Flow, without drawing any routing. nodeOf is indexed by rank.
func (w Workload) Flows(nodeOf []int) []Flow {
	if w.Replay.Flows != nil {
		return w.Replay.Flows
	}
	most := w.meanFlows(w.rankWeights(0), nodeOf)
	for index := 1; index < max(len(w.Replay.Counts), min(len(w.Map.Layers), w.PoolSize())); index++ {
		for rank, f := range w.meanFlows(w.rankWeights(index), nodeOf) {
			most[rank] = Flow{max(most[rank].In, f.In), max(most[rank].OffRank, f.OffRank), max(most[rank].OffNode, f.OffNode)}
		}
	}
	return most
}

// meanFlows divides each source's picks among the ranks that it may pick, in proportion to their weights.
func (w Workload) meanFlows(weights []float64, nodeOf []int) []Flow {
	var allWeight float64
	nodeWeight := map[int]float64{}
	for rank := range weights {
		allWeight += weights[rank]
		nodeWeight[nodeOf[rank]] += weights[rank]
	}
	flows := make([]Flow, w.Ranks())
	var picksPerWeight float64
	kind := w.Rule.Kind
	if w.Map.Layers != nil { // a map may move a rank's own experts anywhere
		kind = Uniform
	}
	for rank, tokens := range w.Tokens {
		picks := float64(tokens) * float64(w.TopK) * (1 - w.Drop)
		if kind == Local || picks == 0 || allWeight == 0 {
			flows[rank].In = picks
			continue
		}
		each := picks / allWeight
		if kind == Remote {
			each = picks / (allWeight - weights[rank])
			flows[rank].In = -each * weights[rank]
		}
		flows[rank].OffRank, flows[rank].OffNode = each*(allWeight-weights[rank]), each*(allWeight-nodeWeight[nodeOf[rank]])
		picksPerWeight += each
	}
	for rank := range flows {
		flows[rank].In += picksPerWeight * weights[rank]
	}
	return flows
}

// rankWeights returns numbers that are proportional to each rank's expected share of a routing's picks.
func (w Workload) rankWeights(index int) []float64 {
	weights := make([]float64, w.Ranks())
	chances := w.Unmapped().chances(index)
	if w.Map.Layers != nil {
		layer := w.Map.layer(w.LayerOf(index))
		copies := layer.Copies(w.Map.Experts)
		for slot, expert := range layer {
			chance := 1.0
			if chances != nil {
				chance = chances[expert]
			}
			weights[w.Owner(slot)] += chance / float64(copies[expert])
		}
		return weights
	}
	if chances != nil {
		for expert, chance := range chances[:w.Experts] {
			weights[w.Owner(expert)] += chance
		}
		return weights
	}
	for rank := range weights {
		_, experts := w.ExpertsOf(rank)
		weights[rank] = float64(experts)
	}
	return weights
}
