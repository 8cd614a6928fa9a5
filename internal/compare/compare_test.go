package compare

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/report"
)

type records = []*report.Record

var (
	steps = figurestest.Steps
	usual = Options{Threshold: DefaultThreshold}
)

func only(t *testing.T, result *Result) *Case {
	t.Helper()
	if len(result.Cases) != 1 {
		t.Fatalf("want one case, got %s", result.Summary())
	}
	return result.Cases[0]
}

func TestVerdicts(t *testing.T) {
	calm, died := steps(8, 99, 100, 101, 99, 100, 101), records{figurestest.Failed(8, "rank 1 died")}
	missed := func(micros float64) records {
		r := figurestest.Step(8, micros)
		r.Missed = []string{"above --max-p99"}
		return records{r}
	}
	for _, test := range []struct {
		name          string
		before, after records
		want          Verdict
		red           bool
		reason        string
	}{
		{"itself", calm, calm, Same, false, "+0.0%"},
		{"significant but small", calm, steps(8, 103, 104, 105, 103, 104, 105), Same, false, "+4.0%"},
		{"significant and large", calm, steps(8, 109, 110, 111, 109, 110, 111), Slower, true, "from 100 us to 110 us, +10.0%"},
		{"faster", calm, steps(8, 79, 80, 81, 79, 80, 81), Faster, false, "-20.0%"},
		{"large but noisy", calm, steps(8, 80, 150, 90, 140, 100, 130), Unclear, false, "repeats a side would settle it"},
		{"one a side", steps(8, 100), steps(8, 106), Slower, true, "the threshold alone decides"},
		{"just the threshold", steps(8, 100), steps(8, 105), Same, false, "the threshold alone decides"},
		{"one against calm repeats", calm, steps(8, 110), Slower, true, "6+1"},
		{"one against noisy repeats", steps(8, 110), steps(8, 80, 120, 90, 110), Unclear, false, "1+4"},
		{"repeats that agree exactly", steps(8, 100, 100), steps(8, 120, 120), Slower, true, "+20.0% to +20.0%"},
		{"an interval past any float", steps(8, 1, 1.0001), steps(8, 1e-3, 1e60), Unclear, false, "to any"},
		{"one repeat failed", calm, slices.Concat(calm, died), Failed, true, "1 of 7 records: rank 1 died"},
		{"past a limit", calm, missed(100), Failed, true, "above --max-p99"},
		{"past a limit, and new", nil, missed(100), Failed, true, "above --max-p99"},
		{"past a limit, and slower", calm, missed(200), Slower, true, "+100.0%"},
		{"past a limit only in the baseline", missed(100), calm, Same, false, "1+6"},
		{"a failure in the baseline", slices.Concat(calm, died), calm, Same, false, "6+6"},
		{"only failures in the baseline", died, calm, New, false, "no result"},
		{"not measured", calm, nil, Missing, true, "not measured"},
		{"no figures", records{figurestest.Blank("e2e", 2)}, records{figurestest.Blank("e2e", 2)}, Failed, true, "no figure"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := Judge(test.before, test.after, usual)
			c := only(t, result)
			if c.Verdict != test.want || result.Red() != test.red || !strings.Contains(c.Reason, test.reason) {
				t.Errorf("got %s, red %v: %s", c.Verdict, result.Red(), c.Reason)
			}
			if result.Strict = true; result.Red() != (test.red || test.want == Unclear) {
				t.Errorf("strictly, red is %v", result.Red())
			}
			if _, err := json.Marshal(c); err != nil {
				t.Error(err)
			}
		})
	}
}

// With logarithms of 0, 1, 2 and 3, 4, 5 tenths, t is 3.674 on 4 degrees of
// freedom. Tables give p = 0.0213 for that, and 2.776 for the 97.5% point.
func TestAgainstTablesOfT(t *testing.T) {
	e := func(tenths float64) float64 { return math.Exp(tenths / 10) }
	c := only(t, Judge(steps(8, e(0), e(1), e(2)), steps(8, e(3), e(4), e(5)), usual))
	margin := 2.776 * 0.1 * math.Sqrt(2.0/3)
	got, want := []float64{100 * *c.P, c.Interval[0], c.Interval[1]}, []float64{2.13, 100 * math.Expm1(0.3-margin), 100 * math.Expm1(0.3+margin)}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
		t.Errorf("p and the interval, in per cent: got %v, want %v", got, want)
	}
}

func TestMoreCasesAskForMoreEvidence(t *testing.T) {
	before, after := steps(1, 97, 100, 103), steps(1, 109, 112, 115)
	if c := only(t, Judge(before, after, usual)); c.Verdict != Slower || c.Interval[0] <= 0 {
		t.Fatalf("alone it is %s: %s", c.Verdict, c.Reason)
	}
	paths := records{figurestest.Pairs(12)}
	if c := Judge(append(paths, before...), append(paths, after...), usual).Cases[0]; c.Verdict != Slower {
		t.Errorf("beside one case of many paths it is %s: %s", c.Verdict, c.Reason)
	}
	for tokens := 2; tokens <= 100; tokens++ {
		before, after = append(before, steps(tokens, 99, 100, 101)...), append(after, steps(tokens, 99, 100, 101)...)
	}
	result := Judge(before, append(after, figurestest.Failed(2, "died")), usual)
	if c := result.Cases[0]; c.Verdict != Unclear || c.Interval[0] >= 0 || c.RepeatsNeeded <= 3 || result.Cases[1].Verdict != Failed {
		t.Errorf("among 100 the first is %s: %s", c.Verdict, c.Reason)
	}
}

func TestEachPartIsJudged(t *testing.T) {
	slowPath, deadPath := figurestest.Pairs(3), figurestest.Pairs(3)
	slowPath.Paths[3].LatencyMicros, slowPath.Paths[3].GbitPerSecond = figurestest.Summary(3), 50
	deadPath.Paths[0] = report.Path{From: 0, To: 1, Device: "mlx5_0", Size: 4096, Status: "timed out"}
	slowTail, slowDispatch := figurestest.Step(8, 100), figurestest.Step(8, 100)
	slowTail.StepMicros.P99, slowDispatch.DispatchMicros.P50 = 300, 50
	for _, test := range []struct {
		metric        string
		before, after *report.Record
		want          Verdict
		reason        string
	}{
		{"p50", figurestest.Control(10), figurestest.Control(20), Slower, "control_ms.connect.p50 went from 10.0 ms to 20.0 ms"},
		{"control_ms.init.p50", figurestest.Control(10), figurestest.Control(20), Same, "control_ms.init.p50"},
		{"p50", figurestest.Pairs(3), slowPath, Slower, "1->2 mlx5_0 4K latency_us.p50"},
		{"gbit_per_s", figurestest.Pairs(3), slowPath, Slower, "from 100 Gbit/s to 50.0 Gbit/s"},
		{"p50", figurestest.Pairs(3), deadPath, Failed, "path 0->1 on mlx5_0: timed out"},
		{"p50", figurestest.Elastic(100, 100), figurestest.Elastic(50, 110), Slower, "phase 1 step_us.p50"},
		{"p50", figurestest.Elastic(100, 100), figurestest.Elastic(100), Missing, "phase 1"},
		{"detect_ms", figurestest.Elastic(100), figurestest.Elastic(50), Faster, "from 10.0 ms to 5.00 ms"},
		{"p50", figurestest.Step(8, 100), slowTail, Same, "step_us.p50"},
		{"step_us.p99", figurestest.Step(8, 100), slowTail, Slower, "step_us.p99 went from 200 us to 300 us"},
		{"dispatch_us.p50", figurestest.Step(8, 100), slowDispatch, Slower, "+100.0%"},
		{"gb_per_s.logical", figurestest.Step(8, 100), figurestest.Step(8, 200), Slower, "-50.0%"},
		{"gb_per_s.off_node", figurestest.Step(8, 100), figurestest.Step(8, 200), Slower, "step_us.p50"},
	} {
		metric, err := ParseMetric(test.metric)
		if err != nil {
			t.Fatal(err)
		}
		result := Judge(records{test.before}, records{test.after}, Options{Threshold: DefaultThreshold, Metric: metric})
		if c := only(t, result); c.Verdict != test.want || !strings.Contains(c.Reason, test.reason) {
			t.Errorf("%s by %s: got %s: %s", test.before.Mode, test.metric, c.Verdict, c.Reason)
		}
		if said := strings.Contains(strings.Join(result.Notes(), "\n"), "lack the figure"); said != (test.metric == "gb_per_s.off_node") {
			t.Errorf("%s by %s: notes %q", test.before.Mode, test.metric, result.Notes())
		}
	}
}
