package report_test

import (
	"fmt"
	"log"
	"time"

	"epbench/report"
)

// Read takes the files that --output=FILE.jsonl writes. Only a record whose status is ok has figures to trust.
func ExampleRead() {
	records, warnings, err := report.Read("testdata/schema1.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	for _, warning := range warnings {
		log.Print(warning)
	}
	for _, r := range records {
		if r.Status == report.StatusOK && r.Mode == "dispatch" {
			fmt.Printf("%s of %d tokens on %s: %.1f us\n", r.Mode, r.Config.Tokens, r.Config.Transport, r.StepMicros.P50)
		}
	}
	// Output:
	// dispatch of 4 tokens on shm: 2.2 us
}

// Percentiles are by nearest rank, so each is a time that was measured.
func ExampleSummarize() {
	var steps []time.Duration
	for _, micros := range []time.Duration{110, 100, 900, 120, 130} {
		steps = append(steps, micros*time.Microsecond)
	}
	s := report.Summarize(steps, time.Microsecond)
	fmt.Println("p50", s.P50, "mean", s.Mean, "p99", s.P99)
	// Output: p50 120 mean 272 p99 900
}
