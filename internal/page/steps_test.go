package page

import (
	"slices"
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func TestStallsAreDrawnOverTimeAndLeftOutOfTheDistribution(t *testing.T) {
	records := slices.Concat(figurestest.Steps(64, 100), figurestest.Steps(8, 100, 100))
	for _, r := range records {
		r.Config.Iters = 4000
		r.Samples = slices.Repeat([]float64{100}, 20)
	}
	stalled := records[1]
	stalled.Samples = slices.Insert(stalled.Samples, 15, 300_000)
	stalled.WorstSamples = []int{15}
	stalled.Unstable = &report.Unstable{Steps: 1, Share: 0.4, Rank: new(1)}

	first := stepsOverTime(byInterest(compare.Judge(nil, records, compare.Options{}).Cases)).Open[0]
	if !strings.Contains(first.Caption, "1 of 4000 steps stalled") {
		t.Errorf("the first card is %s: %s", first.Title, first.Caption)
	}
	chart := first.Charts[0]
	if dot := chart.Dots[0]; dot.Tip != "the slowest step took 300 ms" || dot.X < 0.7*chart.Width || dot.X > 0.85*chart.Width {
		t.Errorf("a stall at three quarters of the run is drawn as %+v", dot)
	}
	if most := slices.Max(samplesOf(records)); most != 100 {
		t.Errorf("the distribution has a sample of %g us, which was kept only for being slow", most)
	}
}
