package main

import (
	"fmt"
	"log"
	"regexp"
	"strconv"
	"strings"

	"epbench/report"
)

// stallTargets count missed stalls and false alarms, and time the recording of their evidence.
func stallTargets() []target {
	const runs = 20
	var missed, alarms []string
	for run := range runs {
		ranks := []int{2, 4, 8}[run%3]
		culprit := run % ranks
		planted := shortSteps(ranks, fmt.Sprintf("--inject=stall:%d:50ms:200", culprit))
		if u := planted.Unstable; u == nil || u.Rank == nil || *u.Rank != culprit || u.Ranks != nil {
			missed = append(missed, fmt.Sprintf("rank %d of %d: %q", culprit, ranks, planted.StallSentence()))
		}
		if healthy := shortSteps(ranks); healthy.Unstable != nil && healthy.Unstable.Rank != nil {
			alarms = append(alarms, healthy.StallSentence())
		}
	}
	return []target{
		{"runs of 20 that miss a rank's stalls of 50 ms", strings.Join(missed, "; "), float64(len(missed)), 1},
		{"healthy runs of 20 that name a rank for stalls", strings.Join(alarms, "; "), float64(len(alarms)), 1},
		recorderCost(),
	}
}

// shortSteps takes steps of microseconds, beside which ordinary jitter is largest. Its ranks may outnumber the cores.
func shortSteps(ranks int, flags ...string) (r report.Record) {
	argv := []string{"./epbench", "--format=json", "--device=cpu", "--tokens=1", "--iters=1000", "--no-diagnosis", fmt.Sprint("--num-processes=", ranks)}
	r = decodeRecord(outputOf(append(argv, flags...)...))
	return r
}

func recorderCost() target {
	output := outputOf("go", "test", "-run=^$", "-bench=Recorder", "-benchtime=1x", "./internal/engine/builtin")
	figures := regexp.MustCompile(`(\S+) ratio\s+(\S+) us/step`).FindSubmatch(output)
	if figures == nil {
		log.Fatalf("the benchmark gave no figures:\n%s", output)
	}
	ratio, err := strconv.ParseFloat(string(figures[1]), 64)
	if err != nil {
		log.Fatal("read the benchmark's ratio: ", err)
	}
	return target{"shm step, tokens=1, with the evidence of stalls / without", fmt.Sprintf("against %s us, in alternating batches", figures[2]), ratio, 1.05}
}
