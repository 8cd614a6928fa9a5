package compare

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/report"
)

// A Doubt is something about a case's records that a reader must know before trusting its verdict.
type Doubt struct {
	// Kind is "ecc", "throttled", "degraded" or "mixed", and Side is "new" or "old".
	Kind    string `json:"kind"`
	Side    string `json:"side"`
	Records int    `json:"records"`
	Text    string `json:"text"`
}

func (d Doubt) String() string { return d.Text }

// symptoms describe what was wrong with a record, or give nothing.
var symptoms = []struct {
	kind, verb string
	describe   func(*report.Record) string
}{
	{"ecc", "had ECC errors", onAGPU(func(g *report.GPU) string {
		var counts []string
		if n := g.UncorrectedECC; n != nil && *n > 0 {
			counts = append(counts, fmt.Sprint(*n, " uncorrected"))
		}
		if n := g.CorrectedECC; n != nil && *n > 0 {
			counts = append(counts, fmt.Sprint(*n, " corrected"))
		}
		return strings.Join(counts, ", ")
	})},
	{"throttled", "had a throttled GPU", onAGPU(func(g *report.GPU) string {
		if g.Throttled != nil && *g.Throttled && len(g.ThrottleReasons) == 0 {
			return "no reason given"
		}
		return strings.Join(g.ThrottleReasons, ", ")
	})},
	{"degraded", "ran degraded", func(r *report.Record) string { return strings.Join(r.Degraded, "; ") }},
}

// onAGPU describes the first of a record's GPUs that has a symptom.
func onAGPU(describe func(*report.GPU) string) func(*report.Record) string {
	return func(r *report.Record) string {
		for _, rank := range r.Ranks {
			if rank.GPUInfo != nil && describe(rank.GPUInfo) != "" {
				return fmt.Sprintf("rank %d (%s): %s", rank.Rank, rank.Host, describe(rank.GPUInfo))
			}
		}
		return ""
	}
}

// doubts covers one side's records: those that were judged, and the degraded ones that were left out.
func doubts(side string, judged, leftOut []*report.Record) (found []Doubt) {
	all := slices.Concat(judged, leftOut)
	for _, symptom := range symptoms {
		var examples []string
		for _, r := range all {
			if text := symptom.describe(r); text != "" {
				examples = append(examples, text)
			}
		}
		if examples == nil {
			continue
		}
		text := fmt.Sprintf("%d of %s %s", len(examples), lists.Count(len(all), side+" record"), symptom.verb)
		switch {
		case symptom.kind != "degraded" || len(leftOut) == 0:
		case len(leftOut) < len(examples):
			text += fmt.Sprintf(" (%d left out)", len(leftOut))
		default:
			text += " (left out)"
		}
		found = append(found, Doubt{symptom.kind, side, len(examples), text + ": " + examples[0]})
	}
	if mixed := figures.Mixed(judged); mixed != "" {
		found = append(found, Doubt{"mixed", side, len(judged), fmt.Sprintf("the %s records are pooled, though they differ in %s", side, mixed)})
	}
	return found
}
