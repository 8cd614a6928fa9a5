package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"epbench/internal/workload/expertmap"
)

func mapTargets() []target {
	return []target{balancingTime(), balancedImbalance(), stepWithAMap()}
}

func balancingTime() target {
	const layers, experts, rankCount, slotsEach = 61, 896, 256, 5
	var ranks []expertmap.Rank
	for rank := range rankCount {
		ranks = append(ranks, expertmap.Rank{FirstSlot: rank * slotsEach, Slots: slotsEach, Node: rank / 8})
	}
	rng := rand.New(rand.NewPCG(1, 1))
	load := make([]float64, experts)
	start := time.Now()
	for range layers {
		for place, expert := range rng.Perm(experts) {
			load[expert] = 1 / float64(place+1)
		}
		expertmap.Balance(load, 0, ranks)
	}
	return target{"balancing 61 layers of 896 experts on 256 ranks, s", "with 384 redundant experts", time.Since(start).Seconds(), 2}
}

func balancedImbalance() target {
	output := outputOf("./epbench", "--format=json", "--device=cpu", "--num-processes=16", "--tokens=512", "--hidden=8",
		"--topk=8", "--experts=256", "--routing=zipf:1", "--expert-map=balanced", "--redundant-experts=32", "--iters=16")
	r := decodeRecord(output)
	detail := fmt.Sprintf("%.2f without the map", r.ImbalanceWithoutMap)
	return target{"imbalance of zipf:1 on 16 ranks with 32 redundant experts", detail, r.Imbalance, 1.05}
}

// stepWithAMap uses uniform routing, so that the map has nothing to gain and any cost shows.
func stepWithAMap() target {
	var ratios []float64
	for range rounds {
		plain := epbench("--sync=barrier", "--iters="+steps)
		mapped := epbench("--sync=barrier", "--iters="+steps, "--expert-map=balanced", "--redundant-experts=8")
		ratios = append(ratios, mapped.StepMicros.P50/plain.StepMicros.P50)
	}
	detail := fmt.Sprintf("rounds gave %.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
	return target{"a step with a map / one without", detail, median(ratios), 1.05}
}

// payloadTargets hold a prequantised dispatch to the time of one in BF16, which moves more bytes by the same kernel.
func payloadTargets() (targets []target) {
	dispatch := func(dtype string) float64 {
		return epbench("--mode=dispatch", "--sync=barrier", "--iters="+steps, "--dtype="+dtype).StepMicros.P50
	}
	for _, dtype := range []string{"mxfp8", "nvfp4"} {
		var ratios []float64
		for range rounds {
			ratios = append(ratios, dispatch(dtype)/dispatch("bf16"))
		}
		detail := fmt.Sprintf("rounds gave %.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
		targets = append(targets, target{dtype + " dispatch / bf16", detail, median(ratios), 1})
	}
	return targets
}
