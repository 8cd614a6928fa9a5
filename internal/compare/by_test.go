package compare

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

// experiment has two arms that take turns. Each round is far slower than the one before, which
// only pairs can see through. The second arm takes longer by each factor, at 1 token and up.
func experiment(second func(*report.Record), factors ...float64) (all records) {
	random := rand.New(rand.NewPCG(2026, 5))
	for repeat := range 6 {
		for i, factor := range factors {
			for arm, factor := range []float64{1, factor} {
				r := figurestest.Step(1+i, 100*float64(1+repeat)*factor*(1+0.01*random.NormFloat64()))
				r.Run, r.Repeat, r.Case = "one", repeat, fmt.Sprint("--tokens=", 1+i)
				if arm == 1 {
					second(r)
				}
				all = append(all, r)
			}
		}
	}
	return all
}

func overTCP(r *report.Record) { r.Config.Env = map[string]string{"UCX_TLS": "tcp"} }

func by(t *testing.T, key string, all records) *Result {
	t.Helper()
	result, err := By(key, all, usual)
	if err != nil {
		t.Fatalf("by %s: %v", key, err)
	}
	return result
}

func TestArmsAreJudgedAsPairs(t *testing.T) {
	all := experiment(overTCP, 0.8, 0.9, 1, 1.2)
	all[1].StepMicros.P50 *= 50
	result := by(t, "env.UCX_TLS", all)
	finding := strings.Join(result.Findings(), "\n")
	for _, want := range []string{"env.UCX_TLS=tcp against unset: tcp wins at tokens=1 to 2 (-", "the same at tokens=3",
		"they cross between tokens=2 and 4; unset wins at tokens=4 (+"} {
		if !strings.Contains(finding, want) {
			t.Errorf("%q lacks %q", finding, want)
		}
	}
	if c := result.Cases[3]; result.AnyFails() || c.Verdict != Slower || c.Pairs != 6 || *c.Percent < 18 || *c.Percent > 22 {
		t.Errorf("%s, first %s", result.Headline(), c.Reason)
	}

	for _, r := range all {
		r.Run = fmt.Sprint(r.Config.Env)
	}
	if result := by(t, "env.UCX_TLS", all); result.Summary() != "4 unclear" {
		t.Errorf("from two runs: %s", result.Summary())
	}
}

func TestAnyFlagCanMakeTheArms(t *testing.T) {
	flag := func(r *report.Record, text string) { r.Case += " " + config.ShellLine([]string{text}) }
	for _, test := range []struct {
		key, arm, against string
		second            func(*report.Record)
	}{
		{"transport", "nixl", "mpi", func(r *report.Record) { r.Config.Transport, r.System.NIXLBackend = "nixl", "UCX" }},
		{"engine", "torch", "builtin", func(r *report.Record) { r.Config.Engine, r.Config.Transport = "torch", "gloo" }},
		{"rows-per-write", "1", "0", func(r *report.Record) { r.Config.RowsPerWrite = 1 }},
		{"model", "big", "unset", func(r *report.Record) { r.Config.Model, r.Config.Hidden = "big", 9000 }},
		{"seed", "2", "0", func(r *report.Record) { r.Config.Seed = 2 }},
		{"label.build", "b", "unset", func(r *report.Record) { r.Labels = map[string]string{"build": "b"} }},
		{"env.FROM_THE_SHELL", "1", "unset", func(r *report.Record) { r.System.Settings = map[string]string{"FROM_THE_SHELL": "1"} }},
		{"require", "it's so", "unset", func(r *report.Record) { flag(r, "--require=it's so") }},
		{"cache", "cold", "unset", func(r *report.Record) {
			r.Config.Cache, r.Config.Sync = "cold", "barrier"
			flag(r, "--cache=cold")
		}},
	} {
		c := only(t, by(t, test.key, experiment(test.second, 1.2)))
		if c.Verdict != Slower || c.Arm != test.arm || c.Against != test.against {
			t.Errorf("by %s: %s against %s is %s", test.key, c.Arm, c.Against, c.Verdict)
		}
	}
}

func TestOnlyAFailedArmIsRed(t *testing.T) {
	for failing := range 2 {
		all := experiment(overTCP, 1.2)
		all[failing].Status = report.StatusFailed
		if result := by(t, "env.UCX_TLS", all); !result.AnyFails() || result.Count(Failed) != 1 {
			t.Errorf("with arm %d failing: %s", failing, result.Headline())
		}
	}
}

func TestArmsThatCannotBeComparedAreRefused(t *testing.T) {
	all := experiment(func(r *report.Record) { r.Config.Hidden, r.Config.TopK, r.Case = 1, 1, "" }, 1)
	for key, want := range map[string]string{"dtype": "it is fp8 in every record", "topk": "they differ in hidden, topk"} {
		if _, err := By(key, slices.Clone(all), usual); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("by %s: %v", key, err)
		}
	}
}

// pairs has two arms of one case, whose values are paired by their place.
func pairs(tokens int, first, second []float64) records {
	arm := steps(tokens, second...)
	for _, r := range arm {
		overTCP(r)
	}
	return append(steps(tokens, first...), arm...)
}

func TestOneWildPairIsIgnoredButTwoAreNot(t *testing.T) {
	calm := []float64{100, 101, 99, 100, 102, 98}
	for _, test := range []struct {
		first, second []float64
		want          Verdict
	}{
		{calm, []float64{101, 100, 100, 99, 102, 5000}, Same},
		{calm[:5], []float64{101, 100, 100, 99, 5000}, Same},
		{calm, []float64{120, 122, 118, 121, 122, 5000}, Slower},
		{calm[:5], []float64{120, 122, 118, 121, 5000}, Slower},
		{calm[:5], []float64{120, 122, 118, 121, 5}, Slower},
		{calm[:5], []float64{101, 100, 100, 1010, 990}, Unclear},
		{calm, []float64{101, 100, 100, 99, 1010, 990}, Unclear},
		{[]float64{100, 100, 100}, []float64{110, 110.5, 85}, Unclear},
	} {
		if c := only(t, by(t, "env.UCX_TLS", pairs(8, test.first, test.second))); c.Verdict != test.want {
			t.Errorf("%v against %v is %s: %s", test.second, test.first, c.Verdict, c.Reason)
		}
	}
}

// job has three repeats on nodes of eight ranks, with a step of 100 us for each node.
func job(nodes int, transport string) records {
	all := steps(8, 100*float64(nodes), 100*float64(nodes)+1, 100*float64(nodes)+2)
	for _, r := range all {
		r.Run, r.Config.Transport, r.World.Ranks, r.World.Nodes = fmt.Sprint(nodes), transport, 8*nodes, nodes
		if transport == "nixl" {
			r.System.NIXLBackend = "UCX"
		}
	}
	return all
}

func TestMoreRanksMayBringMoreNodesAndAnotherTransport(t *testing.T) {
	result := by(t, "ranks", slices.Concat(job(1, "shm"), job(2, "nixl"), job(4, "nixl")))
	want := []string{"ranks=16 against 8: 8 wins at tokens=8 (+99.0%)", "ranks=32 against 8: 8 wins at tokens=8 (+297.0%)"}
	if !slices.Equal(result.Findings(), want) || !slices.Contains(result.Cases[0].Differences, Difference{"transport", "shm", "nixl"}) {
		t.Errorf("got %q, with the differences %v", result.Findings(), result.Cases[0].Differences)
	}
	seen := map[string]bool{}
	for _, d := range result.Cases[0].Differences {
		if seen[d.What] {
			t.Errorf("%s is listed twice", d.What)
		}
		seen[d.What] = true
	}
}

func TestEnginesAreComparedThoughOnlyOneHasAnOption(t *testing.T) {
	arm := func(engine string, options ...string) records {
		all := steps(8, 100, 101, 102)
		for _, r := range all {
			r.Config.Engine, r.Config.EngineOptions = engine, options
			r.Case = fmt.Sprint("--engine=", engine, " --engine-option=", options)
		}
		return all
	}
	if c := only(t, by(t, "engine", slices.Concat(arm("deepep", "num_sms=8"), arm("torch")))); c.Before == nil {
		t.Error("torch is not judged against deepep")
	}
	both := slices.Concat(arm("deepep", "num_sms=8"), arm("deepep", "num_sms=16"), arm("uccl-ep", "num_sms=8"), arm("uccl-ep", "num_sms=16"))
	for _, c := range by(t, "engine", both).Cases {
		if c.Before == nil || !slices.Equal(c.Before[0].Config.EngineOptions, c.Config.EngineOptions) {
			t.Errorf("%s is not judged against its own options", c.Name)
		}
	}
}

func TestTransportsThatWereBothMeasuredAreNotMixed(t *testing.T) {
	all := slices.Concat(job(2, "mpi"), job(2, "nixl"), job(4, "mpi"), job(4, "nixl"))
	for _, key := range []string{"ranks", "nodes"} {
		result := by(t, key, all)
		for _, c := range result.Cases {
			if c.Before == nil || c.Before[0].Config.Transport != c.Config.Transport {
				t.Errorf("by %s, %s is not judged against its own transport", key, c.Name)
			}
		}
		if lines := result.Findings(); len(lines) != 2 || !strings.Contains(lines[0], "(transport=mpi)") {
			t.Errorf("by %s: %q", key, lines)
		}
	}
	other := slices.Concat(job(2, "mpi"), job(2, "nixl"), job(4, "mpi"), job(4, "nixl"))
	for _, r := range other {
		overTCP(r)
	}
	if lines := by(t, "env.UCX_TLS", append(all, other...)).Findings(); len(lines) != 2 || !strings.Contains(lines[0], "ranks=16 to 32") {
		t.Errorf("along ranks: %q", lines)
	}
}
