package compare

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/internal/testenv"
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
		fails         bool
		reason        string
	}{
		{"itself", calm, calm, Same, false, "+0.0%"},
		{"significant but small", calm, steps(8, 103, 104, 105, 103, 104, 105), Same, false, "+4.0%"},
		{"significant and large", calm, steps(8, 109, 110, 111, 109, 110, 111), Slower, true, "from 100 us to 110 us, +10.0%"},
		{"faster", calm, steps(8, 79, 80, 81, 79, 80, 81), Faster, false, "-20.0%"},
		{"large but noisy", calm, steps(8, 80, 150, 90, 140, 100, 130), Unclear, false, "repeats on each side would settle it"},
		{"one a side", steps(8, 100), steps(8, 106), Slower, true, "the threshold alone decides"},
		{"just the threshold", steps(8, 100), steps(8, 105), Same, false, "the threshold alone decides"},
		{"one against calm repeats", calm, steps(8, 110), Slower, true, "6+1"},
		{"one against noisy repeats", steps(8, 110), steps(8, 80, 120, 90, 110), Unclear, false, "1+4"},
		{"repeats that agree exactly", steps(8, 100, 100), steps(8, 120, 120), Slower, true, "+20.0% to +20.0%"},
		{"an interval past any float", steps(8, 1, 1.0001), steps(8, 1e-3, 1e60), Unclear, false, "to any"},
		{"a huge change", steps(8, 1), steps(8, 20001), Slower, true, "+2000000%"},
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
			if c.Verdict != test.want || result.AnyFails() != test.fails || !strings.Contains(c.Reason, test.reason) {
				t.Errorf("got %s, fails %v: %s", c.Verdict, result.AnyFails(), c.Reason)
			}
			if result.Strict = true; result.AnyFails() != (test.fails || test.want == Unclear) {
				t.Errorf("strictly, fails is %v", result.AnyFails())
			}
			if _, err := json.Marshal(c); err != nil {
				t.Error(err)
			}
		})
	}
}

// With logarithms of 0, 2 and 30, 32 hundredths, the baseline's deviation and the shift's are both 0.01414,
// so t is 21.21 on 1 degree of freedom. Tables give p = 0.0300 for that, and 12.706 for the 97.5% point.
func TestAgainstTablesOfT(t *testing.T) {
	e := func(hundredths float64) float64 { return math.Exp(hundredths / 100) }
	c := only(t, Judge(steps(8, e(0), e(2)), steps(8, e(30), e(32)), usual))
	margin := 12.706 * 0.014142
	got, want := []float64{100 * *c.P, c.Interval[0], c.Interval[1]}, []float64{3.00, 100 * math.Expm1(0.3-margin), 100 * math.Expm1(0.3+margin)}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
		t.Errorf("p and the interval, in per cent: got %v, want %v", got, want)
	}
}

// At 5%, the critical values of Mann and Whitney's U are 0 for 4 and 4, 13 for 8 and 8, and 23 for 10 and 10.
func TestTheRankIntervalAgainstTablesOfU(t *testing.T) {
	for n, critical := range map[int]float64{4: 0, 8: 13, 10: 23} {
		var before, after []float64
		for i := range n { // The shifts between these are 0, 1, 2 and so on.
			before = append(before, float64(-i))
			after = append(after, float64(n*i))
		}
		if low, high := rankInterval(before, after); low != critical || high != float64(n*n-1)-critical {
			t.Errorf("%d a side: %v to %v", n, low, high)
		}
	}
}

func TestOneWildRecordNeitherHidesAChangeNorMakesOne(t *testing.T) {
	calm := []float64{100, 101, 99, 100, 102, 98}
	var allOld, allNew records
	examples := []struct {
		name     string
		old, new []float64
		want     Verdict
	}{
		{"real records", []float64{240, 122, 154, 68, 81, 62}, []float64{315, 671, 265, 485, 284, 101246}, Slower},
		{"twice as slow, and a stall", calm, []float64{200, 203, 198, 201, 199, 20000}, Slower},
		{"twice as slow, and one fast", calm, []float64{200, 203, 198, 201, 199, 20}, Slower},
		{"a stall in the baseline", []float64{100, 101, 99, 100, 102, 5000}, []float64{190, 191, 189, 190, 192, 188}, Slower},
		{"a small stall in the baseline", []float64{100, 101, 99, 100, 102, 122}, []float64{110, 111, 109, 110, 112, 108}, Slower},
		{"one against two", []float64{100}, []float64{1000, 1500}, Slower},
		{"a stall, and no change", calm, []float64{100, 101, 99, 100, 102, 5000}, Same},
		{"one fast in the baseline", []float64{100, 101, 99, 100, 102, 5}, calm, Same},
		{"half are ten times slower", calm, []float64{100, 101, 99, 1000, 1010, 990}, Unclear},
		{"too noisy to be the same", []float64{50, 70, 100, 100, 140, 200}, []float64{45, 75, 98, 103, 135, 210}, Unclear},
	}
	for i, e := range examples {
		if c := only(t, Judge(steps(i, e.old...), steps(i, e.new...), usual)); c.Verdict != e.want {
			t.Errorf("%s is %s: %s", e.name, c.Verdict, c.Reason)
		}
		allOld = append(allOld, steps(i, e.old...)...)
		allNew = append(allNew, steps(i, e.new...)...)
	}
	for _, c := range Judge(allOld, allNew, usual).Cases {
		if e := examples[c.Config.Tokens]; c.Verdict != e.want && e.name != "real records" {
			t.Errorf("beside the others, %s is %s: %s", e.name, c.Verdict, c.Reason)
		}
	}
}

func TestASlowerRecordNeverTurnsTheLightGreen(t *testing.T) {
	testenv.Slow(t)
	random := rand.New(rand.NewPCG(2026, 4))
	var failures int
	for trial := range 400 {
		cases, noise := 1+random.IntN(5), 0.2*random.Float64()*random.Float64()
		var before records
		for night := range 1 + random.IntN(3) {
			before = append(before, figurestest.Night(random, night, cases, 1+random.IntN(6), noise)...)
		}
		after := figurestest.Night(random, 3, cases, 1+random.IntN(8), noise)
		figurestest.Slow(after, 1, 1.05+3*noise)
		wasRed := false
		for range 5 {
			isRed := Judge(before, after, usual).AnyFails()
			if wasRed && !isRed {
				t.Fatalf("trial %d turned into a pass", trial)
			}
			if wasRed {
				failures++
			}
			wasRed = isRed
			after[random.IntN(len(after))].StepMicros.P50 *= 1 + math.Exp(3*random.NormFloat64()-1)
		}
	}
	if failures < 400 {
		t.Errorf("only %d failures were put to the test", failures)
	}
}

// nightsAt has six calm repeats of each of ten cases a night, all at that night's level.
func nightsAt(first int, levels ...float64) (all records) {
	random := rand.New(rand.NewPCG(2026, uint64(first)))
	for i, level := range levels {
		night := figurestest.Night(random, first+i, 10, 6, 0.005)
		for tokens := 1; tokens <= 10; tokens++ {
			figurestest.Slow(night, tokens, level)
		}
		all = append(all, night...)
	}
	return all
}

func TestDriftBetweenTheBaselinesNightsIsAllowedFor(t *testing.T) {
	for _, test := range []struct {
		baseline []float64
		tonight  float64
		want     string
	}{
		{[]float64{1, 1, 1, 1, 1}, 1.11, "10 slower"},
		{[]float64{0.95, 1.05, 1, 0.95, 1.05}, 1.11, "10 unclear"},
		{[]float64{0.95, 1.05, 1, 0.95, 1.05}, 1.3, "10 slower"},
		{[]float64{0.98, 1.02}, 1.5, "10 slower"},
		{[]float64{1, 3, 1}, 1.11, "10 slower"},
	} {
		result := Judge(nightsAt(0, test.baseline...), nightsAt(9, test.tonight), usual)
		if result.Summary() != test.want || strings.Contains(result.Headline(), "PASS") {
			t.Errorf("%v after %v: %s", test.tonight, test.baseline, result.Headline())
		}
	}
}

func TestASweepsFurtherLooksAskForMoreEvidence(t *testing.T) {
	before, after := steps(1, 97, 100, 103), steps(1, 117, 120, 123)
	after[2].RiskShare = 0.1
	if c := only(t, Judge(before, after, usual)); c.Verdict != Unclear {
		t.Errorf("got %s: %s", c.Verdict, c.Reason)
	}
	for _, most := range []int{7, 8, 30, 1000} {
		var spent float64
		for taken := 6; taken < most; {
			round := nextRound(6, taken, most)
			spent += round.RiskShare
			taken = round.To
		}
		if spent > 1 {
			t.Errorf("up to %d repeats spend %v of the risk", most, spent)
		}
	}
}

func TestMoreCasesAskForMoreEvidence(t *testing.T) {
	before, after := steps(1, 97, 100, 103), steps(1, 117, 120, 123)
	if c := only(t, Judge(before, after, usual)); c.Verdict != Slower || c.Interval[0] <= 0 {
		t.Fatalf("alone it is %s: %s", c.Verdict, c.Reason)
	}
	paths := records{figurestest.Pairs(12)}
	if c := Judge(append(paths, before...), append(paths, after...), usual).Cases[0]; c.Verdict != Slower {
		t.Errorf("beside one case of many paths it is %s: %s", c.Verdict, c.Reason)
	}
	for tokens := 2; tokens <= 100; tokens++ {
		before, after = append(before, steps(tokens, 100)...), append(after, steps(tokens, 100)...)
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
		if said := strings.Contains(strings.Join(result.Notes(), "\n"), "do not have the --metric"); said != (test.metric == "gb_per_s.off_node") {
			t.Errorf("%s by %s: notes %q", test.before.Mode, test.metric, result.Notes())
		}
	}
}

func TestSameNeedsALargeChangeToBeRuledOut(t *testing.T) {
	for _, test := range []struct {
		name          string
		before, after records
		want          Verdict
	}{
		{"two calm records a side", steps(1, 100, 101), steps(1, 101, 102), Same},
		{"two noisy records a side", steps(1, 100, 110), steps(1, 103, 109), Unclear},
		{"a baseline that agrees by chance", steps(1, 100, 100.1), steps(1, 90, 112), Unclear},
		{"one record against two noisy ones", steps(1, 100), steps(1, 90, 112), Unclear},
	} {
		c := only(t, Judge(test.before, test.after, usual))
		if c.Verdict != test.want || c.Verdict == Unclear && (c.RepeatsNeeded < 3 || c.RepeatsNeeded > 20) {
			t.Errorf("%s is %s: %s", test.name, c.Verdict, c.Reason)
		}
	}
	drifting := Judge(nightsAt(0, 0.9, 1.1, 1), nightsAt(9, 1), usual)
	if reason := drifting.Cases[0].Reason; drifting.Summary() != "10 unclear" || !strings.Contains(reason, "no number of repeats") {
		t.Errorf("after nights that drift by 10%%: %s: %s", drifting.Summary(), reason)
	}
}

func TestSameNeverHasAVeryWideInterval(t *testing.T) {
	before, after := steps(1, 100, 101), steps(1, 100, 101)
	for tokens := 2; tokens <= 20; tokens++ {
		before, after = append(before, steps(tokens, 100)...), append(after, steps(tokens, 100)...)
	}
	if c := Judge(before, after, usual).Cases[0]; c.Verdict != Unclear {
		t.Errorf("got %s: %s", c.Verdict, c.Reason)
	}
}
