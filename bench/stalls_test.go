package bench

import (
	"slices"
	"testing"
	"time"

	"epbench/internal/config"
	"epbench/internal/placement"
	"epbench/report"
)

func recordOfSteps(warmup int, steps []time.Duration) *report.Record {
	r := &report.Record{StepMicros: report.Summarize(steps, time.Microsecond)}
	fillStalls(&placement.Placement{Asked: config.Case{Warmup: warmup}}, r, steps, nil)
	return r
}

func TestThinningKeepsTheWorstStepsAndAFairDraw(t *testing.T) {
	for stalls, wantKept := range map[int]int{0: 1, 16: 16, 300: 100} {
		// The steps slow down evenly, so their order and their distribution both show in the samples.
		steps := make([]time.Duration, 100_000)
		for i := range steps {
			steps[i] = time.Millisecond + time.Duration(i)
		}
		for i := range stalls {
			steps[50_001+i*111] = 300*time.Millisecond + time.Duration(i)
		}
		steps[0] = 2 * time.Millisecond // With no stalls, the slowest step is among the even samples.
		r := recordOfSteps(1, steps)
		if len(r.Samples) != 1000 || slices.Max(r.Samples) != r.StepMicros.Max || len(r.WorstSamples) != wantKept {
			t.Errorf("%d stalls: %d samples up to %g us, of which %d are the worst", stalls, len(r.Samples), slices.Max(r.Samples), len(r.WorstSamples))
		}
		even := r.EvenSamples()
		for i, sample := range even {
			if want := steps[i*len(steps)/len(even)]; sample != float64(want)/1000 {
				t.Fatalf("%d stalls: even sample %d of %d is %g us, want %v", stalls, i, len(even), sample, want)
			}
		}
	}
}

func TestAFirstStepWithNoWarmUpIsNoStall(t *testing.T) {
	steps := []time.Duration{time.Second, time.Millisecond, time.Millisecond}
	if cold, warm := recordOfSteps(0, steps).Unstable, recordOfSteps(1, steps).Unstable; cold != nil || warm == nil {
		t.Errorf("with no warm-up it is %+v, and with one %+v", cold, warm)
	}
}
