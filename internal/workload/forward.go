package workload

import "time"

// ForwardTime is the time that a number of MoE layers take. steps are the times
// of consecutive steps, of which the first used routing number first. Each layer
// counts once, by its mean, however often the steps came to it. Layers that no
// step stood for count as the mean of the others; covered is how many did have one.
func (w Workload) ForwardTime(layers int, steps []time.Duration, first int) (total time.Duration, covered int) {
	byLayer := map[int][]time.Duration{}
	for i, step := range steps {
		layer := w.LayerOf((first + i) % w.PoolSize())
		byLayer[layer] = append(byLayer[layer], step)
	}
	var sumOfMeans time.Duration
	for _, times := range byLayer {
		var sum time.Duration
		for _, step := range times {
			sum += step
		}
		sumOfMeans += sum / time.Duration(len(times))
	}
	covered = len(byLayer)
	if w.Rule.Kind != Traced && len(w.Map.Layers) < 2 { // so all layers are alike
		covered = layers
	}
	return sumOfMeans * time.Duration(layers) / time.Duration(len(byLayer)), covered
}
