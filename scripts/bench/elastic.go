package main

import (
	"fmt"
	"slices"
	"strings"
)

// elasticTargets takes the worst of a kill in each round, on either rank in turn.
func elasticTargets() (targets []target) {
	plan := "[[0,1]" + strings.Repeat(",[0,-1],[0,1],[-0,1],[0,1]", (rounds+1)/2) + "]"
	for _, transport := range []string{"shm", "nixl"} {
		var detect, recovery, connect []float64
		for _, phase := range epbench("--mode=elastic", "--transport="+transport, "--plan="+plan, "--iters=10").Phases[1:] {
			if len(phase.Killed) > 0 {
				detect, recovery = append(detect, *phase.DetectOnNodeMillis), append(recovery, *phase.RecoverMillis)
			} else {
				connect = append(connect, *phase.ConnectMillis)
			}
		}
		detail := fmt.Sprintf("worst of %d; medians, ms: detect %.1f, first good step %.1f, connect %.1f", len(detect), median(detect), median(recovery), median(connect))
		targets = append(targets, target{transport + " kill to detection, ms", detail, slices.Max(detect), 100})
	}
	return targets
}
