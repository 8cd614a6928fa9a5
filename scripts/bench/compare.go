package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"epbench/report"
)

// compareTargets time compare and report on copies of a real record.
func compareTargets() []target {
	const folder = "build/stores"
	if err := os.MkdirAll(folder, 0o777); err != nil {
		log.Fatal(err)
	}
	baseline, before, after, page := folder+"/baseline.jsonl", folder+"/old.jsonl", folder+"/new.jsonl", folder+"/page.html"
	original := epbench("--tokens=8")
	measure := func(cases, nights int) (comparing, reporting float64) {
		store(baseline, original, cases, 0, 1)
		store(before, original, cases, 0, nights/2)
		store(after, original, cases, nights/2, nights)
		return seconds("compare", before, after), seconds("report", before, after, "--baseline", baseline, "--output", page)
	}
	comparing, reporting := measure(200, 10)
	written, err := os.Stat(page)
	if err != nil {
		log.Fatal(err)
	}
	moreComparing, moreReporting := measure(1000, 20)
	readZeros := func(mebibytes int64) float64 {
		store(before, original, 1, 0, 1)
		if err := os.Truncate(before, mebibytes<<20); err != nil {
			log.Fatal(err)
		}
		return seconds("report", before)
	}
	zeros, moreZeros := readZeros(32), readZeros(128)
	if err := os.RemoveAll(folder); err != nil {
		log.Fatal(err)
	}
	return []target{
		{"compare 10,000 records, seconds", "200 cases on 10 nights, half a side", comparing, 2},
		{"report on them, seconds", "with the first night as the baseline", reporting, 5},
		{"the page, MB", "", float64(written.Size()) / 1e6, 2},
		{"compare ten times as many, ratio", fmt.Sprintf("1000 cases on 20 nights: %.1f s", moreComparing), moreComparing / comparing, 12},
		{"report on ten times as many, ratio", fmt.Sprintf("%.1f s", moreReporting), moreReporting / reporting, 12},
		{"read a line of 32 MiB of zeros, seconds", "", zeros, 1},
		{"read four times as many, ratio", fmt.Sprintf("%.2f s", moreZeros), moreZeros / zeros, 6},
	}
}

// store writes the nights from one up to another, each with 5 repeats and 3% of noise.
func store(path string, r report.Record, cases, from, to int) {
	const repeats = 5
	file, err := os.Create(path)
	if err != nil {
		log.Fatal(err)
	}
	out, random, start, median := bufio.NewWriter(file), rand.New(rand.NewPCG(1, uint64(from))), r.Time, r.StepMicros.P50
	r.StepMicros = new(*r.StepMicros)
	for night := from; night < to; night++ {
		r.Run, r.Time = fmt.Sprint("night-", night), start.AddDate(0, 0, night)
		for i := range cases * repeats {
			r.Config.Tokens, r.Repeat, r.StepMicros.P50 = 1+i%cases, i/cases, median*math.Exp(0.03*random.NormFloat64())
			_ = report.WriteJSON(out, &r) // Flush has the error
		}
	}
	// Synced, or writing it back would compete with the timed command.
	if err := errors.Join(out.Flush(), file.Sync(), file.Close()); err != nil {
		log.Fatal(err)
	}
}

// seconds is the median time of a command, which may find a regression in the noise.
func seconds(arguments ...string) float64 {
	const tries = 5
	var times []float64
	for range tries {
		cmd, start := exec.Command("./epbench", arguments...), time.Now()
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != 3 {
			log.Fatalf("%v: %v", arguments, err)
		}
		times = append(times, time.Since(start).Seconds())
	}
	return median(times)
}
