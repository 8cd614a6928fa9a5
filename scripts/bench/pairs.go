package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
)

// pairsTargets sets the pairs mode beside NetPIPE, over the same MPI.
func pairsTargets() []target {
	const size = 1 << 20
	var netpipe []float64
	micros, ratios := map[string][]float64{}, map[string][]float64{}
	for range rounds {
		baseline := netpipeMicros(size)
		netpipe = append(netpipe, baseline)
		paths := epbench("--mode=pairs", "--transport=mpi", "--sizes="+strconv.Itoa(size), "--iters=1000").Paths
		for figure, value := range map[string]float64{
			"latency":   (paths[0].LatencyMicros.P50 + paths[1].LatencyMicros.P50) / 2,
			"bandwidth": 8e-3 * size / ((paths[0].GbitPerSecond + paths[1].GbitPerSecond) / 2),
		} {
			micros[figure], ratios[figure] = append(micros[figure], value), append(ratios[figure], value/baseline)
		}
	}
	var targets []target
	for _, figure := range []string{"latency", "bandwidth"} {
		detail := fmt.Sprintf("%.1f us a MiB against %.1f; rounds gave ratios of %.2f to %.2f",
			median(micros[figure]), median(netpipe), slices.Min(ratios[figure]), slices.Max(ratios[figure]))
		targets = append(targets, target{"pairs " + figure + " off NetPIPE's, %", detail, 100 * math.Abs(median(ratios[figure])-1), 10})
	}
	return targets
}

// netpipeMicros reads the time, since NetPIPE's megabit is 2^20 bits.
func netpipeMicros(size int) float64 {
	const file = "build/netpipe.out"
	mpirun("sh", "-c", fmt.Sprintf("exec NPopenmpi -l %d -u %[1]d -p 0 -o %s 2>&1", size, file))
	var bytes, megabits, seconds float64
	text, err := os.ReadFile(file)
	if err == nil {
		_, err = fmt.Sscan(string(text), &bytes, &megabits, &seconds)
	}
	if err != nil {
		log.Fatal("read NetPIPE's result: ", err)
	}
	return seconds * 1e6
}
