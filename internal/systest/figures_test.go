package systest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/report"
)

// checkFigures holds a good record to the definitions of its fields. Where every
// token picks every expert, it also knows where each byte went.
func checkFigures(t *testing.T, r report.Record) {
	t.Helper()
	if len(r.Ranks) != r.World.Ranks {
		t.Fatalf("%d ranks are listed, of %d", len(r.Ranks), r.World.Ranks)
	}
	checkTimes(t, r)
	if r.Config.Drop > 0 {
		return
	}
	c, ranks := r.Config, float64(len(r.Ranks))
	var tokens, received, rate float64
	for i, rank := range r.Ranks {
		equal(t, "rank", rank.Rank, i)
		tokens += tokensOf(c, i)
		received += rank.ReceivedRows
		rate += tokensOf(c, i) * float64(c.TopK) * pickBytes(r) / (rank.MeanMicros * 1e3) / ranks
	}
	rows := tokens * float64(c.TopK)
	near(t, "recv_rows in all", received, rows, 1e-9)
	near(t, "bytes.logical", r.Bytes.Logical, rows*pickBytes(r)/ranks, 1e-9)
	near(t, "gb_per_s.logical", r.GBPerSecond.Logical, rate, 1e-9)
	if r.World.Nodes == 1 {
		equal(t, "traffic off the only node", r.Bytes.OffNode+r.GBPerSecond.OffNode, 0)
	}

	lastTimed := map[string]float64{"dispatch": rows, "combine": tokens, "e2e": rows + tokens}[r.Mode]
	checked := map[string]float64{"ends": 2*(rows+tokens) + lastTimed, "each": float64(c.Warmup+c.Iters) * (rows + tokens)}[c.Verify]
	if r.HookMicros != nil && c.Verify != "off" {
		checked += rows + tokens
	}
	want := report.Verified{Checked: int64(checked) * int64(c.Hidden)}
	if want.Checked > 0 {
		want.Rule = "exact"
	}
	equal(t, "verified", r.Verified, want)

	if c.TopK == c.Experts {
		checkCrossings(t, r, tokens)
	}
}

func checkCrossings(t *testing.T, r report.Record, allTokens float64) {
	t.Helper()
	var bytes, rate report.Traffic
	for from, source := range r.Ranks {
		near(t, "recv_rows", source.ReceivedRows, allTokens*float64(expertsOf(r, from)), 1e-9)
		for to, destination := range r.Ranks {
			share := tokensOf(r.Config, from) * float64(expertsOf(r, to)) * pickBytes(r) / float64(len(r.Ranks))
			if from != to {
				bytes.OffRank += share
				rate.OffRank += share / (source.MeanMicros * 1e3)
			}
			if source.Host != destination.Host {
				bytes.OffNode += share
				rate.OffNode += share / (source.MeanMicros * 1e3)
			}
		}
	}
	near(t, "bytes.off_rank", r.Bytes.OffRank, bytes.OffRank, 1e-9)
	near(t, "bytes.off_node", r.Bytes.OffNode, bytes.OffNode, 1e-9)
	near(t, "gb_per_s.off_rank", r.GBPerSecond.OffRank, rate.OffRank, 1e-9)
	near(t, "gb_per_s.off_node", r.GBPerSecond.OffNode, rate.OffNode, 1e-9)
}

func checkTimes(t *testing.T, r report.Record) {
	t.Helper()
	equal(t, "having dispatch_us", r.DispatchMicros != nil, r.Mode != "combine")
	equal(t, "having combine_us", r.CombineMicros != nil, r.Mode != "dispatch")
	step := r.StepMicros
	for _, s := range []*report.Summary{step, r.DispatchMicros, r.CombineMicros} {
		if s != nil && (s.Min <= 0 || s.P50 > step.P50 ||
			!slices.IsSorted([]float64{s.Min, s.P50, s.P90, s.P99, s.P999, s.Max}) || !slices.IsSorted([]float64{s.Min, s.Mean, s.Max})) {
			t.Errorf("times %+v cannot be, in steps of %+v", s, step)
		}
	}
	for _, rank := range r.Ranks {
		if rank.MeanMicros <= 0 || rank.MeanMicros > step.Mean || rank.P50Micros > step.P50 {
			t.Errorf("step_us %+v is not of the slowest rank: %+v", step, rank)
		}
	}
	if r.Config.Iters <= 1000 {
		equal(t, "samples", len(r.Samples), r.Config.Iters)
		sorted := slices.Sorted(slices.Values(r.Samples))
		at := func(permille int) float64 { return sorted[(len(sorted)*permille+999)/1000-1] }
		equal(t, "step_us", *step,
			report.Summary{Min: sorted[0], Mean: step.Mean, P50: at(500), P90: at(900), P99: at(990), P999: at(999), Max: at(1000)})
	}
}

// pickBytes counts as NIXL and DeepEP do.
func pickBytes(r report.Record) float64 {
	h := r.Config.Hidden
	out, back := h+4*((h+127)/128)+16, 2*h
	if r.Config.DType == "bf16" {
		out = 2 * h
	}
	return float64(map[string]int{"dispatch": out, "combine": back, "e2e": out + back}[r.Mode])
}

func tokensOf(c report.Config, rank int) float64 {
	if c.TokensByRank != nil {
		return float64(c.TokensByRank[rank])
	}
	return float64(c.Tokens)
}

func expertsOf(r report.Record, rank int) int {
	return (r.Config.Experts + r.World.Ranks - 1 - rank) / r.World.Ranks
}

// Scripts rely on these names, so they are not read through report.Record.
func TestFixedFieldNames(t *testing.T) {
	t.Parallel()
	const times, traffic = "min mean p50 p90 p99 p999 max", "logical off_rank off_node"
	var record map[string]any
	check(t, json.Unmarshal([]byte(alone.run(t, small, brief).wantExit(0).stdout()), &record))
	for field, names := range map[string]string{
		"config":   "tokens hidden topk experts dtype protocol routing device transport iters",
		"world":    "ranks nodes launcher",
		"system":   "simd emulated nixl_backend initiator",
		"verified": "checked wrong",
		"step_us":  times, "dispatch_us": times, "combine_us": times,
		"bytes": traffic, "gb_per_s": traffic,
		"ranks": "rank host pid gpu mean_us p50_us recv_rows timed_allocations",
	} {
		value := record[field]
		if list, ok := value.([]any); ok && field == "ranks" {
			value = list[0]
		}
		object, _ := value.(map[string]any)
		for name := range strings.FieldsSeq(names) {
			if object[name] == nil {
				t.Errorf("the record lacks %s.%s", field, name)
			}
		}
	}
	equal(t, "schema, mode, status and error", fmt.Sprintln(record["schema"], record["mode"], record["status"], record["error"]), "1 e2e ok <nil>\n")
	for _, field := range []string{"degraded", "warnings"} {
		if _, ok := record[field].([]any); !ok {
			t.Errorf("%s is %v, want a list even if empty", field, record[field])
		}
	}
	if _, ok := record["straggler"]; !ok {
		t.Error("the record lacks straggler")
	}
}

func TestDroppedPicksAreNotCounted(t *testing.T) {
	t.Parallel()
	r := only(t, alone.measure(t, "--tokens=500 --hidden=8 --topk=4 --drop=0.25 --iters=16"))
	rows := (r.Ranks[0].ReceivedRows + r.Ranks[1].ReceivedRows) / 2
	near(t, "rows a rank", rows, 1500, 0.02)
	near(t, "bytes.logical", r.Bytes.Logical, rows*pickBytes(r), 1e-9)
}

func TestTooFewStepsForAPercentile(t *testing.T) {
	t.Parallel()
	for iters, percentiles := range map[int]string{9: "p90, p99, p999", 10: "p99, p999", 99: "p99, p999", 100: "p999", 1000: ""} {
		r := only(t, alone.measure(t, small, fmt.Sprint("--num-processes=1 --iters=", iters)))
		checkFigures(t, r)
		if percentiles == "" {
			equal(t, "warnings", len(r.Warnings), 0)
		} else {
			matches(t, only(t, r.Warnings), "too few for "+percentiles+` \(`)
		}
	}
}
