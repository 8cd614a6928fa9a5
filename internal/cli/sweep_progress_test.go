package cli

import (
	"strings"
	"testing"
	"time"

	"epbench/internal/config"
	"epbench/report"
)

func TestTheEstimateKnowsWhatEachCaseCosts(t *testing.T) {
	cases := []config.Case{{Flags: []string{"--tokens=1"}, Repeat: 3}, {Flags: []string{"--tokens=4096"}, Repeat: 3}}
	stored := config.Stored{{Case: "--tokens=4096", Repeat: 2}: 1}
	p := newSweepProgress(&output{run: "r", print: func(*report.Record) error { return nil }}, cases, stored)
	var log strings.Builder
	now := p.began
	p.log, p.now = &log, func() time.Time { return now }
	p.begin()
	for c := range config.Schedule(cases, stored) {
		now = now.Add(map[string]time.Duration{"--tokens=1": time.Second, "--tokens=4096": time.Minute}[c.Name()])
		if err := p.Record(&report.Record{Case: c.Name(), Status: report.StatusOK}); err != nil {
			t.Fatal(err)
		}
	}
	const want = `run r: 5 measurements to take, and 1 stored already
run r: 1 of 5 taken in 1s; about 4s left
run r: 2 of 5 taken in 1m1s; about 1m2s left
run r: 4 of 5 taken in 2m2s; about 1s left
run r: 5 of 5 taken in 2m3s
`
	if log.String() != want {
		t.Errorf("got\n%swant\n%s", &log, want)
	}
}
