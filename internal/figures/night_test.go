package figures

import (
	"slices"
	"testing"
	"time"

	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func run(id string, hours float64, tokens, repeats int) []*report.Record {
	records := figurestest.Steps(tokens, slices.Repeat([]float64{100}, repeats)...)
	for _, r := range records {
		r.Run, r.Time = id, r.Time.Add(time.Duration(hours*float64(time.Hour)))
	}
	return records
}

func TestNights(t *testing.T) {
	otherJob := run("b", 1, 8, 1)
	otherJob[0].World.SlurmJob = "2"
	for _, test := range []struct {
		name    string
		records []*report.Record
		sizes   []int
	}{
		{"days, stored out of order", slices.Concat(run("b", 24, 8, 3), run("a", 0, 8, 2)), []int{2, 3}},
		{"other cases after a sweep", slices.Concat(run("a", 0, 8, 2), run("b", 1, 16, 3)), []int{5}},
		{"the same sweep again at once", slices.Concat(run("a", 0, 8, 2), run("b", 0.1, 8, 3)), []int{2, 3}},
		{"single launches in a loop", slices.Concat(run("a", 0, 8, 1), run("b", 0.1, 8, 1), run("c", 7, 8, 1)), []int{2, 1}},
		{"another job", slices.Concat(run("a", 0, 8, 1), otherJob), []int{1, 1}},
		{"a run resumed the next day", slices.Concat(run("a", 0, 8, 2), run("a", 24, 16, 3)), []int{5}},
		{"no ids", slices.Concat(run("", 0, 8, 2), run("", 24, 8, 3)), []int{2, 3}},
		{"no pause", slices.Concat(run("a", 0, 1, 1), run("b", 6, 2, 1), run("c", 12, 3, 1), run("d", 18, 4, 1), run("e", 24, 5, 1)), []int{4, 1}},
	} {
		var sizes []int
		for _, night := range Nights(test.records) {
			sizes = append(sizes, len(night))
		}
		if !slices.Equal(sizes, test.sizes) {
			t.Errorf("%s: nights of %v records, want %v", test.name, sizes, test.sizes)
		}
	}
}

func TestThePresentKeepsEachCasesLastNight(t *testing.T) {
	cases := Present(slices.Concat(run("a", 0, 8, 2), run("a", 0, 16, 1), run("b", 24, 8, 3)))
	if len(cases) != 2 || len(cases[0].Records) != 3 || len(cases[1].Records) != 1 {
		t.Fatalf("got %d cases, the first with %d records", len(cases), len(cases[0].Records))
	}
	if c := cases[1]; c.Label != "e2e tokens=16" || c.Name != "e2e tokens=16 hidden=7168 topk=8 experts=256 dtype=fp8 transport=mpi ranks=2" {
		t.Errorf("named %q and labelled %q", c.Name, c.Label)
	}
}
