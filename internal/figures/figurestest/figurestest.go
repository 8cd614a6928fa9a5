// Package figurestest makes up records of every mode. Only tests import it.
package figurestest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"epbench/report"
)

// Start is when the first night began.
var Start = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

// Hostile is a name that each format would take for markup, or for a formula.
const Hostile = `=cmd|'/c calc'!A1;@SUM(1) <script>alert(1)</script><img src=x> ]]> "q" \ & *b* [l](u) ` + "`c`\n# h\x00\x1b[31m"

// Summary has the median given, and a p99 of twice that.
func Summary(median float64) *report.Summary {
	return &report.Summary{Min: 0.9 * median, Mean: 1.1 * median, P50: median, P90: 1.5 * median, P99: 2 * median, P999: 2.5 * median, Max: 3 * median}
}

// Blank is a good record with no figures, of a rank on each of the hosts n0 and on.
func Blank(mode string, ranks int) *report.Record {
	r := &report.Record{
		Schema: report.Schema, Mode: mode, Status: report.StatusOK, Time: Start, Version: "1.0.0", Commit: "abc",
		Config: report.Config{Tokens: 8, Hidden: 7168, TopK: 8, Experts: 256, DType: "fp8", Device: "cpu", Transport: "mpi", Iters: 100},
		World:  report.World{Ranks: ranks, Nodes: ranks}, System: report.System{CPU: "a CPU"}, Verified: report.Verified{Checked: 1},
	}
	for rank := range ranks {
		r.Ranks = append(r.Ranks, report.Rank{Rank: rank, Host: fmt.Sprint("n", rank)})
	}
	return r
}

// Step moves 174,000 bytes for each token.
func Step(tokens int, micros float64) *report.Record {
	r := Blank("e2e", 2)
	r.Config.Tokens, r.StepMicros, r.DispatchMicros = tokens, Summary(micros), Summary(micros/4)
	r.Bytes, r.GBPerSecond = &report.Traffic{Logical: 174e3 * float64(tokens)}, &report.Traffic{Logical: 174 * float64(tokens) / micros}
	return r
}

// Steps are repeats of one case.
func Steps(tokens int, micros ...float64) (records []*report.Record) {
	for repeat, m := range micros {
		records = append(records, Step(tokens, m))
		records[repeat].Repeat = repeat
	}
	return records
}

// Failed is Step as it is when a rank dies.
func Failed(tokens int, why string) *report.Record {
	r := Blank("e2e", 2)
	r.Config.Tokens, r.Status, r.Error = tokens, report.StatusFailed, why
	return r
}

// Control takes 1 ms to init.
func Control(connectMillis float64) *report.Record {
	r := Blank("control", 2)
	r.Config.Test, r.ControlMillis = "cycle", map[string]*report.Summary{"init": Summary(1), "connect": Summary(connectMillis)}
	return r
}

// Elastic has a phase for each time.
func Elastic(micros ...float64) *report.Record {
	r := Blank("elastic", 2)
	for _, m := range micros {
		r.Phases = append(r.Phases, report.Phase{Active: []int{0, 1}, StepMicros: Summary(m), DetectMillis: new(m / 10)})
	}
	return r
}

// Pairs has every path at 4K, each taking 2 us and carrying 100 Gbit/s.
func Pairs(ranks int) *report.Record {
	r := Blank("pairs", ranks)
	for from := range ranks {
		for to := range ranks {
			if from != to {
				r.Paths = append(r.Paths, report.Path{
					From: from, To: to, Hops: 1, Device: "mlx5_0", Size: 4096, Status: report.StatusOK, LatencyMicros: Summary(2), GbitPerSecond: 100,
				})
			}
		}
	}
	return r
}

// Ring has a cable for each verdict, and Pairs' paths.
func Ring(verdicts ...string) *report.Record {
	r := Pairs(len(verdicts))
	r.Mode, r.Ring = "ring", &report.Ring{}
	for i, verdict := range verdicts {
		cable := report.Cable{From: r.Ranks[i].Host, To: r.Ranks[(i+1)%len(verdicts)].Host, Verdict: verdict}
		for domain := range 2 {
			cable.Links = append(cable.Links, report.CableLink{Domain: domain, FromPort: "p0", ToPort: "p1", Verdict: verdict,
				Message: fmt.Sprintf("the cable from %s to %s is %s", cable.From, cable.To, verdict)})
		}
		r.Ring.Order, r.Ring.Cables = append(r.Ring.Order, cable.From), append(r.Ring.Cables, cable)
	}
	return r
}

// Night is one run of cases with 1 token and up, whose repeats stray by a share.
func Night(random *rand.Rand, night, cases, repeats int, noise float64) (records []*report.Record) {
	for repeat := range repeats {
		for tokens := 1; tokens <= cases; tokens++ {
			r := Step(tokens, (20+4*float64(tokens))*math.Exp(noise*random.NormFloat64()))
			r.Run, r.Repeat, r.Time = fmt.Sprint("night ", night), repeat, Start.AddDate(0, 0, night).Add(time.Duration(len(records))*time.Second)
			records = append(records, r)
		}
	}
	return records
}

// Slow makes the steps of one case take longer by a factor.
func Slow(records []*report.Record, tokens int, factor float64) {
	for _, r := range records {
		if r.Config.Tokens == tokens && r.StepMicros != nil {
			r.StepMicros = Summary(r.StepMicros.P50 * factor)
			r.GBPerSecond.Logical /= factor
		}
	}
}
