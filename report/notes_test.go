package report

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/ranges"
)

func TestTableOfALargeJobFitsAScreen(t *testing.T) {
	const ranks = 2048
	_, comments := tabulate(t, sample(func(r *Record) {
		r.World, r.Ranks = World{Ranks: ranks, Tasks: ranks / 8, Nodes: ranks / 8}, nil
		var firsts, others []int
		for rank := range ranks {
			r.Ranks = append(r.Ranks, Rank{Rank: rank, Host: fmt.Sprint("n", rank/8), GPU: fmt.Sprint("GPU-", rank), GPUInfo: &GPU{Model: "H100"}})
			r.Warnings = append(r.Warnings, fmt.Sprintf("rank %d: the GPU corrected %d ECC errors", rank, rank+1))
			if rank%8 == 0 {
				firsts = append(firsts, rank)
			} else {
				others = append(others, rank)
			}
		}
		r.Warnings = append(r.Warnings, "rank "+ranges.Spell(others)+": the GPU was throttled", "rank 2047: the GPU had 1 uncorrected ECC errors")
		r.Config.Mask, r.Phases = firsts, []Phase{{Active: others}}
	}))
	lines := strings.Split(comments, "\n")
	if len(lines) > 45 {
		t.Errorf("%d lines", len(lines))
	}
	for _, line := range lines {
		if len(line) > 180 {
			t.Errorf("a line of %d characters: %.100s", len(line), line)
		}
	}
	for _, want := range []string{
		"masked ranks 0,8,16,24,32,40,48,56 and 248 more",
		"warning: rank 1-7,9-15,17-23,25-31,33-39,41-47,49-55,57-63 and 1736 more: the GPU was throttled",
		"warning: rank 2047: the GPU had 1 uncorrected",
		"warning: and 2040 more like these",
	} {
		if !strings.Contains(comments, want) {
			t.Errorf("%q is missing", want)
		}
	}
}
