package main

import (
	"fmt"
	"strings"
	"time"
)

// blameTargets counts false alarms. It counts missed ones as well, or silence would pass.
func blameTargets() []target {
	const healthy, planted = 20, 6
	transports := []string{"shm", "mpi", "nixl"}
	var blamed []string
	for run := range healthy {
		if blame := epbench("--transport=" + transports[run%len(transports)]).Diagnosis.Blame; blame != nil {
			blamed = append(blamed, blame.Sentence)
		}
	}
	var missed float64
	for run := range planted {
		r := epbench("--transport="+transports[run%len(transports)], fmt.Sprintf("--inject=delay:%d:2ms", run%2))
		if r.Straggler == nil || *r.Straggler != run%2 {
			missed++
		}
	}
	return []target{
		{"healthy runs of 20 that blame someone", strings.Join(blamed, "; "), float64(len(blamed)), 1},
		{"runs of 6 that miss a delay of 2 ms", "", missed, 0},
		diagnosisCost(),
	}
}

func diagnosisCost() target {
	wall := func(flags ...string) float64 {
		start := time.Now()
		epbench(flags...)
		return time.Since(start).Seconds()
	}
	var without, ratios []float64
	for range rounds {
		plain := wall("--transport=nixl", "--no-diagnosis")
		without, ratios = append(without, plain), append(ratios, wall("--transport=nixl")/plain)
	}
	return target{"a run's time / with --no-diagnosis", fmt.Sprintf("over nixl, against %.2f s", median(without)), median(ratios), 1.2}
}
