package trace

import "slices"

// Loads counts the picks in the whole trace, by routed layer and expert.
func (t *Trace) Loads(progress func()) ([][]float64, error) {
	loads := make([][]float64, len(t.Routed))
	for i := range loads {
		loads[i] = make([]float64, t.Experts+t.zeroExperts)
	}
	for row, counts := range t.Counts {
		for expert, count := range counts {
			loads[t.CountLayers[row]][expert] += count
		}
	}
	if t.Counts != nil {
		return loads, nil
	}
	err := t.Rows(t.Tokens, func(ids []int32) {
		progress()
		for i, layer := range t.Routed {
			picks := ids[layer*t.TopK:][:t.TopK]
			if t.TopK > 1 && Unused(picks) {
				continue
			}
			for k, expert := range picks {
				if expert != NoPick && !slices.Contains(picks[:k], expert) {
					loads[i][expert]++
				}
			}
		}
	})
	return loads, err
}
