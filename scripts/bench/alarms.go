package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os/exec"
	"slices"
	"time"

	"epbench/internal/compare"
	"epbench/report"
)

// A series is six launches of one case, and beside them six that a delay makes slower.
type series struct{ plain, delayed []*report.Record }

// A night is several series, interleaved as a sweep's cases are. Six launches in
// a row would share one passing disturbance, which a sweep's repeats do not.
type night []series

const (
	seriesInANight, leastNights = 4, 4
	// promisedNoise is the most at which six repeats are said to catch the slower case.
	promisedNoise = 0.03
)

// alarmTargets measure how often compare raises a false alarm, and how often it misses a
// case that is 20% slower, on a minute of real launches. Any night serves as the
// baseline of any other, so the machine's drift over that minute counts.
func alarmTargets() []target {
	delay := delayFor(0.2)
	var nights []night
	for start := time.Now(); len(nights) < leastNights || time.Since(start) < 50*time.Second; {
		nights = append(nights, measureNight(seriesInANight, delay))
	}
	var plain []*report.Record
	var micros []float64
	for _, s := range slices.Concat(nights...) {
		for _, r := range s.plain {
			plain = append(plain, r)
			micros = append(micros, r.StepMicros.P50)
		}
	}
	noise := noiseOf(plain)
	about := fmt.Sprintf("%d nights of %d launches; a step of %.0f us, %.1f%% noise", len(nights), 6*seriesInANight, median(micros), 100*noise)
	slower := fmt.Sprintf("a delay of %v made it %.0f%% slower", delay.Round(time.Microsecond), 100*slowdown(nights))
	mostMissed := 0.05
	if noise > promisedNoise {
		mostMissed = unbounded
	}
	alarms, missed := rates(nights, 1, 2000)
	alarmsInSweep, missedInSweep := rates(nights, 100, 200)
	return []target{
		{"false alarms a night, one case", about, alarms, 0.05},
		{"slower case missed, one case", slower, missed, mostMissed},
		{"false alarms a night, 100 cases", "each case is a series from each of two nights", alarmsInSweep, 0.05},
		{"slower case missed, 100 cases", "one of them is the delayed one", missedInSweep, mostMissed},
	}
}

// delayFor finds by trying the delay that makes a step slower by a share, since a rank's delay partly hides behind its peer's work.
func delayFor(share float64) time.Duration {
	delay := time.Duration(share * 1e3 * launch().StepMicros.P50)
	for range 2 {
		correction := share / slowdown([]night{measureNight(seriesInANight, delay)})
		delay = time.Duration(float64(delay) * min(max(correction, 0.5), 2))
	}
	return delay
}

// rates judges sweeps of two different nights, in which each case is a series drawn from each.
func rates(nights []night, cases, sweeps int) (alarms, missed float64) {
	random, options := rand.New(rand.NewPCG(1, 1)), compare.Options{Threshold: compare.DefaultThreshold}
	for range sweeps {
		var before, after, slowed []*report.Record
		pair := random.Perm(len(nights))
		for id := range cases {
			was, is := nights[pair[0]][random.IntN(seriesInANight)], nights[pair[1]][random.IntN(seriesInANight)]
			before, after = append(before, asCase(id, was.plain)...), append(after, asCase(id, is.plain)...)
			if id == 0 {
				slowed = asCase(id, is.delayed)
			}
		}
		if compare.Judge(before, after, options).AnyFails() {
			alarms++
		}
		if !slices.ContainsFunc(compare.Judge(before, append(slowed, after[len(slowed):]...), options).Cases,
			func(c *compare.Case) bool { return c.Config.Tokens == 0 && c.Verdict == compare.Slower }) {
			missed++
		}
	}
	return alarms / float64(sweeps), missed / float64(sweeps)
}

func asCase(id int, records []*report.Record) (copies []*report.Record) {
	for i, r := range records {
		copies = append(copies, new(*r))
		copies[i].Config.Tokens = id
	}
	return copies
}

func measureNight(size int, delay time.Duration) night {
	n := make(night, size)
	for range 6 {
		for i, s := range n {
			n[i] = series{append(s.plain, launch()), append(s.delayed, launch(fmt.Sprintf("--inject=delay:0:%dns", delay)))}
		}
	}
	return n
}

func slowdown(nights []night) float64 {
	var ratios []float64
	for _, s := range slices.Concat(nights...) {
		for i := range s.plain {
			ratios = append(ratios, s.delayed[i].StepMicros.P50/s.plain[i].StepMicros.P50)
		}
	}
	return max(median(ratios)-1, 1e-3)
}

// launch uses no launcher, whose start would leave time for too few.
func launch(flags ...string) (r *report.Record) {
	output, err := exec.Command("./epbench", append(flags, "--format=json", "--device=cpu", "--tokens=32", "--hidden="+hidden, "--topk="+topK)...).Output()
	if err == nil {
		err = json.Unmarshal(output, &r)
	}
	if err != nil {
		log.Fatalf("launch with %v: %v", flags, err)
	}
	return r
}
