package main

import (
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
)

func speedTargets() (targets []target) {
	ways := []struct {
		transport, protocol string
		most                float64
	}{{"shm", "ll", 0.75}, {"mpi", "ll", 1.6}, {"nixl", "ll", 1.6}, {"nixl", "ht", 1.2}}
	var bare []float64
	micros, ratios := make([][]float64, len(ways)), make([][]float64, len(ways))
	var memory, allocations float64
	for range rounds {
		for i, way := range ways {
			baseline, err := strconv.ParseFloat(strings.TrimSpace(string(mpirun("build/bare_exchange", tokens, hidden, topK, steps))), 64)
			if err != nil {
				log.Fatal("read the baseline: ", err)
			}
			r := epbench("--transport="+way.transport, "--protocol="+way.protocol, "--sync=barrier", "--iters="+steps)
			bare, micros[i], ratios[i] = append(bare, baseline), append(micros[i], r.StepMicros.P50), append(ratios[i], r.StepMicros.P50/baseline)
			for _, rank := range r.Ranks {
				memory, allocations = max(memory, float64(rank.PeakMemory)/1e6), max(allocations, float64(rank.Allocations))
			}
		}
	}
	for i, way := range ways {
		detail := fmt.Sprintf("%.0f us against %.0f; rounds gave %.2f to %.2f", median(micros[i]), median(bare), slices.Min(ratios[i]), slices.Max(ratios[i]))
		targets = append(targets, target{way.transport + " " + way.protocol + " step / MPI_Alltoallv", detail, median(ratios[i]), way.most})
	}
	return append(targets,
		target{"peak memory of a rank, MB", "on any transport", memory, 200},
		target{"allocations in the timed loop", "on any transport", allocations, 0})
}
