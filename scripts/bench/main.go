// Bench holds epbench to its speed and memory targets. `make bench` runs it.
//
// Each speed is a ratio to a bare MPI_Alltoallv of the same bytes that was
// timed just before, so that a noisy machine slows both sides alike.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"epbench/report"
)

const (
	rounds                      = 9
	tokens, hidden, topK, steps = "128", "7168", "8", "300"
)

// A target is a figure and the most that it may be.
type target struct {
	name, detail string
	value, most  float64
}

func main() {
	log.SetFlags(0)
	targets := slices.Concat(speedTargets(), controlTargets())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "figure\tmeasured\tat most\t\t")
	missed := false
	for _, t := range targets {
		verdict := "ok"
		if t.value > t.most {
			verdict, missed = "MISSED", true
		}
		fmt.Fprintf(table, "%s\t%.3g\t%g\t%s\t%s\n", t.name, t.value, t.most, verdict, t.detail)
	}
	if err := table.Flush(); err != nil || missed {
		os.Exit(1)
	}
}

func speedTargets() (targets []target) {
	transports, limits := []string{"shm", "mpi", "nixl"}, []float64{0.75, 1.6, 1.6}
	var bare []float64
	micros, ratios := make([][]float64, len(transports)), make([][]float64, len(transports))
	var memory, allocations float64
	for range rounds {
		for i, transport := range transports {
			baseline, err := strconv.ParseFloat(strings.TrimSpace(string(mpirun("build/bare_exchange", tokens, hidden, topK, steps))), 64)
			if err != nil {
				log.Fatal("read the baseline: ", err)
			}
			r := epbench("--transport="+transport, "--sync=barrier", "--iters="+steps)
			bare, micros[i], ratios[i] = append(bare, baseline), append(micros[i], r.StepMicros.P50), append(ratios[i], r.StepMicros.P50/baseline)
			for _, rank := range r.Ranks {
				memory, allocations = max(memory, float64(rank.PeakMemory)/1e6), max(allocations, float64(rank.Allocations))
			}
		}
	}
	for i, transport := range transports {
		detail := fmt.Sprintf("%.0f us against %.0f; rounds gave %.2f to %.2f", median(micros[i]), median(bare), slices.Min(ratios[i]), slices.Max(ratios[i]))
		targets = append(targets, target{transport + " step / MPI_Alltoallv", detail, median(ratios[i]), limits[i]})
	}
	return append(targets,
		target{"peak memory of a rank, MB", "on any transport", memory, 200},
		target{"allocations in the timed loop", "on any transport", allocations, 0})
}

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

func epbench(flags ...string) (r report.Record) {
	shape := []string{"./epbench", "--format=json", "--device=cpu", "--tokens=" + tokens, "--hidden=" + hidden, "--topk=" + topK, "--experts-per-rank=36"}
	if err := json.Unmarshal(mpirun(append(shape, flags...)...), &r); err != nil {
		log.Fatal("read a record: ", err)
	}
	if len(r.Degraded) > 0 || r.Verified.Checked == 0 {
		log.Fatalf("%v gave no figure to trust: %v", flags, r.Degraded)
	}
	return r
}

func mpirun(argv ...string) []byte {
	cmd := exec.Command("mpirun.openmpi", append([]string{"--allow-run-as-root", "-np", "2"}, argv...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v", argv, err)
	}
	return output
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
