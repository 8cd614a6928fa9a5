package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func sample(changes ...func(*Record)) *Record {
	r := &Record{
		Schema: Schema, Mode: "e2e", Status: StatusOK, Verified: Verified{Checked: 1},
		Config:     Config{Tokens: 128, Hidden: 7168, TopK: 8, Experts: 72, DType: "fp8", Transport: "shm"},
		StepMicros: &Summary{P50: 519.34, P99: 600, Max: 7000}, DispatchMicros: &Summary{P50: 19.345678},
		GBPerSecond: &Traffic{Logical: 42.876, OffRank: 0.00123},
		Ranks:       []Rank{{Host: "n0"}},
	}
	for _, change := range changes {
		change(r)
	}
	return r
}

// tabulate returns the rows with single spaces, and all the comments as one text.
func tabulate(t *testing.T, records ...*Record) (rows []string, comments string) {
	t.Helper()
	return tabulateWith(t, func(*Table) {}, records...)
}

func tabulateWith(t *testing.T, prepare func(*Table), records ...*Record) (rows []string, comments string) {
	t.Helper()
	var out, notes strings.Builder
	table := NewTable(&out)
	prepare(table)
	for _, r := range records {
		if err := table.Write(r); err != nil {
			t.Fatal(err)
		}
	}
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "#") {
			notes.WriteString(line)
		} else {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
	}
	return rows, notes.String()
}

func TestRowsShowFiguresOnlyForRightData(t *testing.T) {
	const shape, figures = " 7168 8 72 fp8 shm ", "519.3 600.0 19.35 - 42.88 0.0012 0.00 "
	rows, _ := tabulate(t,
		sample(),
		sample(func(r *Record) { r.Verified.Checked, r.Config.TokensByRank = 0, []int{128, 4} }),
		sample(func(r *Record) { r.System.Emulated, r.Degraded = true, []string{"slow"} }),
		sample(func(r *Record) { r.Status = StatusWrong }),
		sample(func(r *Record) { r.Status, r.StepMicros, r.GBPerSecond = StatusFailed, nil, nil }),
	)
	want := []string{
		"e2e 128" + shape + figures + "verified 7000.0",
		"e2e 4..128" + shape + figures + "unverified 7000.0",
		"e2e 128" + shape + figures + "verified,emulated,degraded 7000.0",
		"e2e 128" + shape + "- - - - - - - WRONG -",
		"e2e 128" + shape + "- - - - - - - FAILED -",
	}
	if !slices.Equal(rows, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(rows, "\n"), strings.Join(want, "\n"))
	}
}

func wantCounts(t *testing.T, text string, counts map[string]int) {
	t.Helper()
	for part, want := range counts {
		if got := strings.Count(text, part); got != want {
			t.Errorf("%q appears %d times, not %d, in\n%s", part, got, want, text)
		}
	}
}

func TestATableHasOneHeaderAndSaysWhatChanges(t *testing.T) {
	warn := func(r *Record) { r.Warnings = []string{"few steps"} }
	barrier := func(r *Record) { r.Config.Sync = "barrier" }
	_, comments := tabulate(t, sample(warn), sample(warn), sample(warn, barrier), sample(warn, barrier))
	wantCounts(t, comments, map[string]int{"# epbench ": 1, "  result ": 1, "# warning: few steps\n": 1, "sync barrier": 1, " on n0": 1})
}

func TestEachStoredRunHasItsOwnWarningsAndChanges(t *testing.T) {
	night := func(run, library string) *Record {
		return sample(func(r *Record) {
			r.Run, r.Warnings, r.System.Libraries = run, []string{"few steps"}, map[string]Library{"nixl": {Version: library}}
		})
	}
	_, comments := tabulate(t, night("1", "old"), night("2", "old"), night("3", "new"), night("4", "old"))
	wantCounts(t, comments, map[string]int{"# epbench ": 1, "few steps": 4, "library: old": 2, "library: new": 1})
}

func TestVaryingSettingsFollowTheReleasedColumnsAsOneWordEach(t *testing.T) {
	routing := Column{Name: "routing", Modes: []string{"e2e"}, Value: func(r *Record) string { return r.Config.Routing }}
	tokens := Column{Name: "tokens", Modes: []string{"e2e"}}
	ofPairs := Column{Name: "window", Modes: []string{"pairs"}}
	rows, comments := tabulateWith(t, func(table *Table) { table.Varying = []Column{routing, tokens, ofPairs} },
		sample(func(r *Record) { r.Config.Routing = "trace:my file\n\u00a0.npy" }), sample(func(r *Record) { r.Config.DType = "" }))
	const figures = " shm 519.3 600.0 19.35 - 42.88 0.0012 0.00 verified 7000.0 "
	want := []string{"e2e 128 7168 8 72 fp8" + figures + "trace:my%20file%0A%C2%A0.npy", "e2e 128 7168 8 72 -" + figures + "-"}
	if !slices.Equal(rows, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(rows, "\n"), strings.Join(want, "\n"))
	}
	wantCounts(t, comments, map[string]int{"max us  routing\n": 1, "trace:": 0})
}

// twoNodes has 16 ranks on GPUs, of which rank 11 was throttled.
func twoNodes(r *Record) {
	r.World, r.Ranks = World{Ranks: 16, Tasks: 2, Nodes: 2}, nil
	for rank := range 16 {
		gpu := &GPU{Model: "H100", SMClockMHz: new(1900 + rank), Throttled: new(rank == 11)}
		if rank == 11 {
			gpu.ThrottleReasons = []string{"thermal"}
		}
		r.Ranks = append(r.Ranks, Rank{Rank: rank, Host: fmt.Sprint("n", 1+rank/8), CPUs: fmt.Sprintf("%d-%d", 2*rank, 2*rank+1), GPUInfo: gpu})
	}
}

func TestRanksThatAreAlikeShareALine(t *testing.T) {
	_, folded := tabulate(t, sample(twoNodes))
	wantCounts(t, folded, map[string]int{
		"#   rank": 2, "ranks 0-10,12-15 on n1,n2, each pinned to 2 CPUs, SM 1900-1915/? MHz": 1, "rank 11 on n2, CPUs 22-23": 1, "throttling thermal": 1,
	})
	_, verbose := tabulateWith(t, func(table *Table) { table.Verbose = true }, sample(twoNodes))
	wantCounts(t, verbose, map[string]int{"#   rank ": 16, "#   ranks": 0})
}

func TestTheRowComesByLineTwelveAndNothingIsLost(t *testing.T) {
	r := sample(twoNodes, func(r *Record) {
		r.Degraded = []string{"too few cores on n1: 8 share 1", "too few cores on n2: 8 share 1"}
		r.Warnings = []string{"first", "second", "third"}
	})
	var out strings.Builder
	table := NewTable(&out)
	deferred, err := table.Begin(r)
	if err != nil || deferred != "# warning: third\n" || !strings.Contains(out.String(), "# degraded: too few cores on n1,n2: 8 share 1\n") {
		t.Errorf("got %v, with %q left after\n%s", err, deferred, &out)
	}
	r.System.Libraries = map[string]Library{"nixl": {}, "cuda": {}}
	r.Suspects = []Suspect{{Kind: SuspectNode, Host: "n2", Reason: "n2 is slow"}}
	r.Inconclusive = []string{"too much noise"}
	if err := table.Write(r); err != nil {
		t.Fatal(err)
	}
	above, _, _ := strings.Cut(out.String(), "\n       e2e ")
	if strings.Count(above, "\n")+2 > 12 || !strings.Contains(above, "n2 is slow") {
		t.Errorf("got\n%s", &out)
	}
	wantCounts(t, out.String(), map[string]int{"# epbench ": 1, "# degraded": 1, "too much noise": 1, "# warning": 3, " library: ": 2, "#   rank": 2})
}

func TestEveryRowHasItsVerdictButReasonsAreNotRepeated(t *testing.T) {
	r := sample(func(r *Record) {
		r.Suspects = []Suspect{{Kind: SuspectNode, Host: "n2", Reason: "n2 is slow"}}
		r.Inconclusive = []string{"only 2 nodes"}
	})
	_, comments := tabulate(t, r, r, sample(), r)
	wantCounts(t, comments, map[string]int{"n2 is slow": 3, "inconclusive: only 2 nodes": 2, "inconclusive: as for the previous case": 1})
}

func TestHeaderStaysShortAndInComments(t *testing.T) {
	rows, comments := tabulate(t, sample(func(r *Record) {
		r.Ranks = nil
		for rank := range 2048 {
			r.Ranks = append(r.Ranks, Rank{Rank: rank, Host: "a\nb\x1b[2J", GPUInfo: &GPU{CorrectedECC: new(uint64(rank))}})
		}
	}))
	if len(rows) != 1 || strings.Contains(comments, "\x1b") || !strings.Contains(comments, "and 2040 more ranks") {
		t.Errorf("got rows %q under\n%s", rows, comments)
	}
}
