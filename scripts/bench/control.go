package main

import (
	"fmt"
	"strings"
)

func controlTargets() (targets []target) {
	for _, transport := range []string{"shm", "nixl"} {
		r := epbench("--mode=control", "--transport="+transport, "--rounds=200")
		var memory, descriptors float64
		for _, rank := range r.Ranks {
			memory, descriptors = max(memory, float64(rank.Growth.Memory)/1e6), max(descriptors, float64(rank.Growth.Descriptors))
		}
		var medians []string
		for _, operation := range []string{"init", "connect", "disconnect", "reconnect", "destroy"} {
			medians = append(medians, fmt.Sprintf("%s %.2f", operation, r.ControlMillis[operation].P50))
		}
		targets = append(targets,
			target{transport + " growth in 200 cycles, MB", "ms: " + strings.Join(medians, ", "), memory, 10},
			target{transport + " growth in descriptors", "", descriptors, 0})
	}
	return targets
}
