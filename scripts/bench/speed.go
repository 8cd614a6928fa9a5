package main

import (
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func speedTargets() (targets []target) {
	ways := []struct {
		transport, protocol, tokens, steps string
		most                               float64
	}{
		{"shm", "ll", tokens, steps, 0.55},
		{"mpi", "ll", tokens, steps, 1.2},
		{"nixl", "ll", tokens, steps, 1.2},
		{"nixl", "ht", tokens, steps, 1.2},
		{"shm", "ll", "1", "5000", 1},
	}
	bare, micros, ratios := make([][]float64, len(ways)), make([][]float64, len(ways)), make([][]float64, len(ways))
	var memory, allocations float64
	for range rounds {
		for i, way := range ways {
			baseline, err := strconv.ParseFloat(strings.TrimSpace(string(mpirun("build/bare_exchange", way.tokens, hidden, topK, way.steps))), 64)
			if err != nil {
				log.Fatal("read the baseline: ", err)
			}
			r := epbench("--transport="+way.transport, "--protocol="+way.protocol, "--tokens="+way.tokens, "--sync=barrier", "--iters="+way.steps)
			bare[i], micros[i], ratios[i] = append(bare[i], baseline), append(micros[i], r.StepMicros.P50), append(ratios[i], r.StepMicros.P50/baseline)
			for _, rank := range r.Ranks {
				memory, allocations = max(memory, float64(rank.PeakMemory)/1e6), max(allocations, float64(rank.Allocations))
			}
		}
	}
	for i, way := range ways {
		name := fmt.Sprintf("%s %s step, tokens=%s / MPI_Alltoallv", way.transport, way.protocol, way.tokens)
		detail := fmt.Sprintf("%.1f us against %.1f; rounds gave %.2f to %.2f", median(micros[i]), median(bare[i]), slices.Min(ratios[i]), slices.Max(ratios[i]))
		targets = append(targets, target{name, detail, median(ratios[i]), way.most})
	}
	return append(targets,
		target{"peak memory of a rank, MB", "on any transport", memory, 200},
		target{"allocations in the timed loop", "on any transport", allocations, 0},
		wakeUps())
}

// wakeUps counts how often Go's own threads run beside a rank that mpirun has bound to
// one core. The switches of a short run, which are those of starting, are taken off.
func wakeUps() target {
	run := func(iters int) (switches, seconds float64) {
		var before, after syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &before) // it fails only for a bad argument
		r := epbench("--transport=mpi", "--tokens=8", "--no-diagnosis", "--iters="+strconv.Itoa(iters))
		_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &after)
		return float64(after.Nvcsw-before.Nvcsw) / 2, float64(iters) * r.StepMicros.Mean / 1e6
	}
	starting, _ := run(1000)
	switches, seconds := run(30_000)
	return target{"wake-ups of a rank's threads, a second", fmt.Sprintf("over %.1f s of steps on mpi", seconds), (switches - starting) / seconds, 1000}
}

// launchTargets time whole commands, so their first result came sooner still.
func launchTargets() []target {
	seconds := func(run func()) float64 {
		var times []float64
		for range rounds {
			start := time.Now()
			run()
			times = append(times, time.Since(start).Seconds())
		}
		return median(times)
	}
	idle := seconds(func() { mpirun("build/bare_exchange", "1", "1", "1", "1") })
	return []target{
		{"launch to result with no flags, s", "", seconds(func() { outputOf("./epbench", "--device=cpu") }), 1},
		{"launch to result under mpirun, s", fmt.Sprintf("an MPI program that does nothing takes %.2f", idle), seconds(func() { mpirun("./epbench", "--device=cpu") }), 1},
	}
}
