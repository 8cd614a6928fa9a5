package report

import (
	"slices"
	"strings"
	"testing"
)

func sample(changes ...func(*Record)) *Record {
	r := &Record{
		Schema: Schema, Mode: "e2e", Status: StatusOK, Verified: Verified{Checked: 1},
		Config:     Config{Tokens: 128, Hidden: 7168, TopK: 8, Experts: 72, DType: "fp8", Transport: "shm"},
		StepMicros: &Summary{P50: 519.34, P99: 600}, DispatchMicros: &Summary{P50: 19.345678},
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
	var out, notes strings.Builder
	table := NewTable(&out)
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
		"e2e 128" + shape + figures + "verified",
		"e2e 4..128" + shape + figures + "unverified",
		"e2e 128" + shape + figures + "verified,emulated,degraded",
		"e2e 128" + shape + "- - - - - - - WRONG",
		"e2e 128" + shape + "- - - - - - - FAILED",
	}
	if !slices.Equal(rows, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(rows, "\n"), strings.Join(want, "\n"))
	}
}

func TestHeaderAndNotesAreRepeatedOnlyWhenTheSetUpChanges(t *testing.T) {
	warn := func(r *Record) { r.Warnings = []string{"few steps"} }
	_, comments := tabulate(t, sample(warn), sample(warn), sample(warn, func(r *Record) { r.Config.Sync = "barrier" }))
	for _, part := range []string{"# epbench ", "result\n", "# warning: few steps\n"} {
		if got := strings.Count(comments, part); got != 2 {
			t.Errorf("%q appears %d times in\n%s", part, got, comments)
		}
	}
}

func TestHeaderStaysShortAndInComments(t *testing.T) {
	rows, comments := tabulate(t, sample(func(r *Record) { r.Ranks = slices.Repeat([]Rank{{Host: "a\nb\x1b[2J"}}, 2048) }))
	if len(rows) != 1 || strings.Contains(comments, "\x1b") || !strings.Contains(comments, "and 2032 more") {
		t.Errorf("got rows %q under\n%s", rows, comments)
	}
}
