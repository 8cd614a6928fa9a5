package main

import (
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"

	"epbench/report"
)

const python = "build/torch/bin/python3"

// pythonTargets hold what epbench adds to a library's step in Python.
func pythonTargets() []target {
	const pairs, torchSteps, expertsPerRank = 5, "100", "36"
	var bare, ours, ratios []float64
	for range pairs {
		output := outputOf(python, "scripts/bench/torch_step.py", tokens, hidden, topK, expertsPerRank, torchSteps)
		baseline, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
		if err != nil {
			log.Fatal("read the baseline: ", err)
		}
		step := inPython("--engine=torch", "--tokens="+tokens, "--hidden="+hidden, "--topk="+topK,
			"--experts-per-rank="+expertsPerRank, "--iters="+torchSteps).P50
		bare = append(bare, baseline)
		ours = append(ours, step)
		ratios = append(ratios, step/baseline)
	}
	ratio := median(ratios)
	detail := fmt.Sprintf("%.0f us against %.0f; rounds gave %.2f to %.2f", median(ours), median(bare), slices.Min(ratios), slices.Max(ratios))
	idle := inPython("--engine=file:scripts/bench/nothing.py", "--num-processes=1", "--verify=off", "--iters=100000")
	return []target{
		{"torch step / the same calls in a bare script", detail, ratio, 1.1},
		{"the same calls in a bare script / torch step", "a step that is too fast has left work out", 1 / ratio, 1.1},
		{"step of an adapter that does nothing, us", fmt.Sprintf("p99 %.2f", idle.P99), idle.P50, 2},
	}
}

// inPython returns the steps of a case that has no launcher, as the bare script has none.
func inPython(flags ...string) *report.Summary {
	argv := append([]string{"./epbench", "--format=json", "--device=cpu", "--python=" + python}, flags...)
	r := decodeRecord(outputOf(argv...))
	return r.StepMicros
}
