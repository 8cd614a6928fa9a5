package bench

import (
	"strings"
	"testing"
	"time"

	"epbench/internal/config"
	"epbench/report"
)

func TestLimitsJudgeEachModesOwnFigures(t *testing.T) {
	p99 := func(value float64) *report.Summary { return &report.Summary{P99: value} }
	limits := config.Case{MaxP99: 100 * time.Microsecond, MinBandwidth: config.Bandwidth{Of: config.Logical, GBPerSecond: 10}}
	for want, r := range map[string]report.Record{
		"": {StepMicros: p99(100), GBPerSecond: &report.Traffic{Logical: 10}},
		"the p99 of a step in phase 1 is 101 us, above --max-p99=100 | --mode=elastic has no figure for --min-bandwidth to judge": {
			Mode: "elastic", Phases: []report.Phase{{StepMicros: p99(5)}, {StepMicros: p99(101)}, {}},
		},
		"the p99 of init is 300 us, above --max-p99=100; 2 of 2 miss it": {
			ControlMillis: map[string]*report.Summary{"connect": p99(0.2), "init": p99(0.3)}, GBPerSecond: &report.Traffic{Logical: 11},
		},
		"the bandwidth of 4096 bytes from rank 1 to 0 over b is 9 GB/s, below --min-bandwidth=10": {Config: report.Config{Sizes: []int64{8, 4096}}, Paths: []report.Path{
			{To: 1, Size: 8, LatencyMicros: p99(2), GbitPerSecond: 1}, {To: 1, Size: 4096, LatencyMicros: p99(900), GbitPerSecond: 80},
			{From: 1, Device: "b", Size: 4096, LatencyMicros: p99(900), GbitPerSecond: 72},
		}},
	} {
		r.Status = report.StatusOK
		for i := range r.Paths {
			r.Paths[i].Status = report.StatusOK
		}
		if got := strings.Join(missedLimits(limits, &r), " | "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
