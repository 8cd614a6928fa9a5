package formats

import (
	"math"
	"slices"
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
)

// A null in a stored record, or a field left out, reads as 0.
func TestAnAbsentFigureIsNoZero(t *testing.T) {
	records := figurestest.Steps(8, 100, 100)
	records[0].StepMicros.P99, records[1].StepMicros.P99 = 0, 0
	records[1].StepMicros.P50, records[1].DispatchMicros.P50, records[1].GBPerSecond, records[1].Bytes = 0, 0, nil, nil

	got := columns(t, written(t, ".csv", records), "p50_us", "p99_us", "dispatch_p50_us", "gb_per_s", "off_node_gb_per_s", "logical_bytes")
	if !slices.Equal(got, []string{"100 25 13.92 0 1392000", ""}) {
		t.Errorf("the CSV has %q", got)
	}
	for extension, want := range map[string]string{".md": "| 100 us | - | 13.9 |", ".xml": "p50 100 us, p99 -, 13.9 GB/s", ".html": "8 tokens: 100 µs"} {
		if text := written(t, extension, records); !strings.Contains(text, want) {
			t.Errorf("%s lacks %q", extension, want)
		}
	}
	gauge := scrape(t, records)
	if p50, p99 := gauge("epbench_latency_seconds", "stat=p50"), gauge("epbench_latency_seconds", "stat=p99"); p50 != 100e-6 || !math.IsNaN(p99) {
		t.Errorf("the gauges are %v and %v", p50, p99)
	}
}
