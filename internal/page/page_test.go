package page

import (
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func TestOddRecordsStillMakeAPage(t *testing.T) {
	askew, lopsided, ring := figurestest.Pairs(2), figurestest.Step(4, 1e300), figurestest.Ring(report.VerdictOK, report.VerdictOK)
	askew.Paths[0].To, askew.Paths[1].LatencyMicros, ring.Ranks = 9, nil, nil
	lopsided.Samples, lopsided.Diagnosis = []float64{-1, 0, 5}, &report.Diagnosis{Waits: report.Waits{Micros: [][]float64{{1, 2, 3}, nil}}}
	for name, records := range map[string][]*report.Record{
		"none": nil, "no figures": {figurestest.Blank("e2e", 0)}, "no tokens": {figurestest.Step(0, 5)}, "one point": {figurestest.Step(1, 1)},
		"ranks that do not exist": {askew}, "impossible figures": {lopsided}, "a ring with no ranks": {ring},
	} {
		var page strings.Builder
		if err := Write(&page, records); err != nil || strings.Contains(page.String(), "NaN") || !strings.Contains(page.String(), "</html>") {
			t.Errorf("%s: %v\n%s", name, err, page.String())
		}
	}
}

func TestAMissedLimitIsRedWithABaselineOrWithout(t *testing.T) {
	night := figurestest.Steps(8, 100)
	night[0].Missed = []string{"above --max-p99"}
	for _, baseline := range [][]*report.Record{nil, figurestest.Steps(8, 100)} {
		v := newVerdict(compare.Judge(baseline, night, compare.Options{}), newHistory(nil))
		if v.Light != "red" || v.Headline != "1 of 1 case past a limit" {
			t.Errorf("against %d records it is %s: %s", len(baseline), v.Light, v.Headline)
		}
	}
}

func TestAnAxisStartsAtPlainZero(t *testing.T) {
	for _, low := range []float64{-5, -500} {
		if first := roundTime(axis{}.roundValues(low, 1000)[0]); first != "0 µs" {
			t.Errorf("from %v it starts at %s", low, first)
		}
	}
}

func TestAnArmIsDrawnFromTheRecordsThatWereJudged(t *testing.T) {
	first, second := figurestest.Steps(8, 100, 9000), figurestest.Steps(8, 200, 200)
	first[1].Degraded = []string{"rank 0 lost 99% " + figures.LostTime}
	for _, r := range second {
		r.Config.Engine = "torch"
	}
	result, err := compare.By("engine", append(first, second...), compare.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if drawn := typical(pointsOf(result, nil)[0].after, false, stepTime); drawn != 100 || result.Cases[0].Old != 100 {
		t.Errorf("the chart has %v and the verdict %v; want 100", drawn, result.Cases[0].Old)
	}
}

func TestEverySizeOfAJobIsCharted(t *testing.T) {
	records := []*report.Record{figurestest.Step(128, 900)} // It has one size, and so is left out.
	for i, transport := range []string{"shm", "nixl", "nixl", "nixl"} {
		r := figurestest.Step(8, 100)
		r.Config.Transport, r.World.Ranks, r.World.Nodes = transport, 8<<i, 1<<i
		records = append(records, r)
	}
	records[4].Degraded = []string{"too few cores"}
	var tips []string
	for _, c := range scalingWithRanks(pointsOf(&compare.Result{}, compare.Judge(nil, records, compare.Options{}).Cases)).Open {
		for _, d := range c.Charts[0].Dots {
			tips = append(tips, d.Tip)
		}
	}
	want := "nixl, 16 ranks: 100 µs|nixl, 32 ranks: 100 µs|nixl, degraded, 64 ranks: 100 µs|shm, 8 ranks: 100 µs"
	if got := strings.Join(tips, "|"); got != want {
		t.Errorf("got %q", got)
	}
}
