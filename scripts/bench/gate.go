package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/montanaflynn/stats"

	"epbench/internal/compare"
	"epbench/report"
)

// gateTargets run sweep --baseline night after night on real launches. Of each night's
// five cases one is made 20% slower, and a verdict of slower on another is a false alarm.
func gateTargets() []target {
	const baselineNights, mostNights, unchanged, repeats = 5, 20, 4, 6
	// On a noisy machine every case is measured five times as often, so time may end the nights early.
	lastStart := time.Now().Add(4 * time.Minute)
	// promisedNoise is the most at which the gate is said to catch the slower case, and to be cheap.
	const promisedNoise = 0.1
	folder, err := os.MkdirTemp("build", "gate-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	baseline := filepath.Join(folder, "baseline.jsonl")
	var before []*report.Record
	for range baselineNights {
		before = sweepNight(baseline, 0)
	}
	delay := delayFor(0.2)
	var nights, alarms, missed float64
	var slowdowns []float64
	var later []*report.Record
	for nights == 0 || nights < mostNights && time.Now().Before(lastStart) {
		nights++
		after := sweepNight(filepath.Join(folder, fmt.Sprint(nights, ".jsonl")), delay, "--baseline="+baseline)
		alarmed := false
		for _, c := range compare.Judge(before, after, compare.Options{Threshold: compare.DefaultThreshold}).Cases {
			if c.Config.Inject == "" {
				alarmed = alarmed || c.Verdict == compare.Slower
				continue
			}
			slowdowns = append(slowdowns, *c.Percent)
			if c.Verdict != compare.Slower {
				missed++
			}
		}
		if alarmed {
			alarms++
		}
		later = append(later, slices.DeleteFunc(after, func(r *report.Record) bool { return r.Config.Inject != "" })...)
	}

	noise := noiseOf(before)
	// A machine that changes speed after the baseline makes the gate look wrong, so both are shown.
	about := fmt.Sprintf("%.0f nights; %.1f%% noise in the baseline, and %.1f%% after it", nights, 100*noise, 100*noiseOf(later))
	mostMissed, mostLaunches := 0.1, 1.5
	if noise > promisedNoise {
		mostMissed, mostLaunches = unbounded, unbounded
	}
	return []target{
		{"gate: false alarms a night", about, alarms / nights, 0.05},
		{"gate: slower case missed", fmt.Sprintf("it was %.0f%% slower", median(slowdowns)), missed / nights, mostMissed},
		{"gate: launches of unchanged cases, ratio", "to a sweep with no baseline", float64(len(later)) / (nights * unchanged * repeats), mostLaunches},
	}
}

// noiseOf is the relative standard deviation of the time that a token takes.
func noiseOf(records []*report.Record) float64 {
	var logs []float64
	for _, r := range records {
		logs = append(logs, math.Log(r.StepMicros.P50/float64(r.Config.Tokens)))
	}
	noise, _ := stats.StandardDeviationSample(logs) // there are some
	return noise
}

// sweepNight adds a night to a store, and returns all of the store's records. The delay is for one case.
func sweepNight(store string, delay time.Duration, flags ...string) []*report.Record {
	slowed := "{tokens: 32}"
	if delay > 0 {
		slowed = fmt.Sprintf("{tokens: 32, inject: 'delay:0:%dns'}", delay)
	}
	file := store + ".yaml"
	// Checking and diagnosis lie outside the clock, and would take most of each launch.
	settings := fmt.Sprintf("{device: cpu, hidden: %s, topk: %s, repeat: 6, iters: 50, verify: 'off', no-diagnosis: true}", hidden, topK)
	text := fmt.Sprintf("settings: %s\nmatrix: [%s, {tokens: [30, 31, 33, 34]}]\n", settings, slowed)
	if err := os.WriteFile(file, []byte(text), 0o666); err != nil {
		log.Fatal(err)
	}
	cmd := exec.Command("./epbench", append([]string{"sweep", file, "--output=" + store}, flags...)...)
	if output, err := cmd.CombinedOutput(); err != nil && cmd.ProcessState.ExitCode() != 3 {
		log.Fatalf("%v: %v\n%s", cmd, err, output)
	}
	records, _, err := report.Read(store)
	if err != nil {
		log.Fatal(err)
	}
	return records
}
