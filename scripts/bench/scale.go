package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"epbench/report"
)

// simulated is what a job costs task 0 and one rank. See docs/performance.md.
type simulated struct{ TaskBytes, RankBytes, TaskSeconds, RankSeconds float64 }

// simulate runs the rig of the bench package's tests.
func simulate(tasks, ranksPerTask, samples int) (s simulated) {
	cmd := exec.Command("build/scale.test", "__simulate", fmt.Sprintf(`{"Tasks": %d, "RanksPerTask": %d, "Samples": %d}`, tasks, ranksPerTask, samples))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &s)
	}
	if err != nil {
		log.Fatalf("simulate %d ranks: %v", tasks*ranksPerTask, err)
	}
	return s
}

func scaleTargets() []target {
	if output, err := exec.Command("go", "test", "-c", "-o", "build/scale.test", "./bench").CombinedOutput(); err != nil {
		log.Fatalf("build the simulation: %v\n%s", err, output)
	}
	small, middle, large := simulate(8, 8, 0), simulate(32, 8, 0), simulate(256, 8, 0)
	growth := func(name, format string, most float64, figure func(simulated) float64) target {
		detail := fmt.Sprintf(format+", "+format+" and "+format+" at 64, 256 and 2048", figure(small), figure(middle), figure(large))
		return target{name + ", 2048 ranks / 256", detail, figure(large) / figure(middle), most}
	}
	const million = 1_000_000
	few, many := simulate(2, 2, million), simulate(16, 16, million)
	return append([]target{
		growth("a rank's memory", "%.0f MB", 8, func(s simulated) float64 { return s.RankBytes / 1e6 }),
		growth("task 0's memory", "%.0f MB", 8, func(s simulated) float64 { return s.TaskBytes / 1e6 }),
		growth("a rank's CPU time", "%.2f s", 8, func(s simulated) float64 { return s.RankSeconds }),
		// Every pair's addresses pass through it.
		growth("task 0's CPU time", "%.2f s", 64, func(s simulated) float64 { return s.TaskSeconds }),
		{"task 0's memory for 1M steps, 256 ranks / 4", fmt.Sprintf("%.0f MB against %.0f", many.TaskBytes/1e6, few.TaskBytes/1e6), many.TaskBytes / few.TaskBytes, 4},
		realRanks(),
	}, tokenTargets()...)
}

// realRanks fails unless 128 processes, none of them simulated, exchange the right data.
func realRanks() target {
	start := time.Now()
	var r report.Record
	output := outputOf("./epbench", "--format=json", "--device=cpu", "--num-processes=128", "--tokens=8", "--hidden=128", "--topk="+topK, "--iters=10")
	if err := json.Unmarshal(output, &r); err != nil || r.World.Ranks != 128 || r.Verified.Checked == 0 {
		log.Fatalf("128 ranks gave no verified record: %v", err)
	}
	detail := fmt.Sprintf("%d checked, in %.1f s from launch to exit", r.Verified.Checked, time.Since(start).Seconds())
	return target{"wrong elements among 128 real ranks", detail, float64(r.Verified.Wrong), 0}
}

// tokenTargets starts from a step that is already too large for the caches.
func tokenTargets() []target {
	few, many := epbench("--transport=shm", "--iters=30", "--tokens=256"), epbench("--transport=shm", "--iters=30", "--tokens=2560")
	times := [2]float64{few.StepMicros.Min, many.StepMicros.Min}
	memory := [2]float64{float64(few.Ranks[0].PeakMemory) / 1e6, float64(many.Ranks[0].PeakMemory) / 1e6}
	return []target{
		{"the fastest step, 2560 tokens / 256", fmt.Sprintf("%.0f us against %.0f", times[1], times[0]), times[1] / times[0], 15},
		{"a rank's memory, 2560 tokens / 256", fmt.Sprintf("%.0f MB against %.0f", memory[1], memory[0]), memory[1] / memory[0], 10},
	}
}
