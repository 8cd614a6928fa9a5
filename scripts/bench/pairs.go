package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
)

// pairsTargets sets the pairs mode beside NetPIPE, over the same MPI. NetPIPE gives
// its best trial, and a virtual machine's cores may move apart for seconds at a
// time, so the two are compared at their lower quartiles.
func pairsTargets() []target {
	const size, launches = 1 << 20, 25
	var netpipe, latency, bandwidth []float64
	for range launches {
		netpipe = append(netpipe, netpipeMicros(size))
		paths := epbench("--mode=pairs", "--transport=mpi", "--sizes="+strconv.Itoa(size), "--iters=300").Paths
		latency = append(latency, (paths[0].LatencyMicros.P50+paths[1].LatencyMicros.P50)/2)
		bandwidth = append(bandwidth, 8e-3*size/((paths[0].GbitPerSecond+paths[1].GbitPerSecond)/2))
	}
	quartile := func(micros []float64) float64 { return slices.Sorted(slices.Values(micros))[launches/4] }
	beside := func(figure string, micros []float64) target {
		detail := fmt.Sprintf("%.1f us a MiB against %.1f; medians %.1f and %.1f", quartile(micros), quartile(netpipe), median(micros), median(netpipe))
		return target{"pairs " + figure + " off NetPIPE's, %", detail, 100 * math.Abs(quartile(micros)/quartile(netpipe)-1), 10}
	}
	return []target{beside("latency", latency), beside("bandwidth", bandwidth)}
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
