package figures

import (
	"fmt"
	"maps"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/quantile"
	"epbench/report"
)

// A ForwardPass is the time in dispatch and combine over a model's MoE layers.
type ForwardPass struct {
	Layers int
	Micros float64
}

func (f ForwardPass) String() string {
	return fmt.Sprintf("%s in %s", Time(f.Micros), lists.Count(f.Layers, "MoE layer"))
}

// ForwardPasses are medians over a case's good records. There is one for each
// number of layers, since models that differ only in that make one case.
func ForwardPasses(records []*report.Record) (passes []ForwardPass) {
	byLayers := map[int][]float64{}
	good, _ := Split(records)
	for _, r := range good {
		if r.ForwardMicros > 0 {
			byLayers[r.MoELayers] = append(byLayers[r.MoELayers], r.ForwardMicros)
		}
	}
	for _, layers := range slices.Sorted(maps.Keys(byLayers)) {
		passes = append(passes, ForwardPass{Layers: layers, Micros: quantile.MidMedian(byLayers[layers])})
	}
	return passes
}
