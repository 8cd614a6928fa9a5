package report

import (
	"fmt"
	"strings"
	"testing"
)

func TestStallAndLimitLines(t *testing.T) {
	var everyOther []int
	for rank := 0; rank < 2048; rank += 2 {
		everyOther = append(everyOther, rank)
	}
	const stalled = "unstable: 5 of 1000 steps stalled, for up to 300.0 ms, and took 60% of the time; "
	for want, change := range map[string]func(*Record){
		"":                                  func(*Record) {},
		stalled + "rank 9 (n1) caused them": func(r *Record) { r.Unstable = &Unstable{Steps: 5, Share: 0.6, Rank: new(9)} },
		stalled + "rank 9 (n1) caused the longest 2": func(r *Record) { r.Unstable = &Unstable{Steps: 5, Share: 0.6, Rank: new(9), OnlyLongest: 2} },
		stalled + "ranks 0,2,4,6,8,10,12,14 and 1016 more (n0, n1, n2, n3 and 252 more) caused them": func(r *Record) {
			r.Unstable = &Unstable{Steps: 5, Share: 0.6, Rank: new(0), Ranks: everyOther}
		},
		stalled + "this engine cannot tell which rank caused them": func(r *Record) {
			r.Unstable = &Unstable{Steps: 5, Share: 0.6}
			r.Config.Engine = "torch"
		},
		"GB/s comes from the mean step, 250.0 us, which is 2.5 times the median": func(r *Record) { r.StepMicros.Mean = 250 },
		"limit: at the 450 GB/s of its NVLink, rank 5000 (?) needs 0.250 us, under 1% of the median step": func(r *Record) {
			r.Limit = &Limit{StepMicros: 0.25, Share: 0.0025, By: LimitNVLink, Rank: new(5000), GBPerSecond: 450}
		},
	} {
		r := &Record{Status: StatusOK, Config: Config{Iters: 1000}, StepMicros: &Summary{P50: 100, Mean: 120, Max: 3e5}, GBPerSecond: &Traffic{}}
		for rank := range 2048 {
			r.Ranks = append(r.Ranks, Rank{Rank: rank, Host: fmt.Sprint("n", rank/8)})
		}
		change(r)
		if got := strings.Join(append(stallLines(r), limitLines(r)...), "\n"); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestAllocationsAreWrittenOnlyIfCounted(t *testing.T) {
	var text strings.Builder
	err := WriteJSON(&text, &Record{Ranks: []Rank{{Host: "<a>", Allocations: 3}, {}, {AllocationsUncounted: true}}})
	got := text.String()
	if err != nil || strings.Count(got, `"timed_allocations"`) != 2 || !strings.Contains(got, `"timed_allocations":3`) || !strings.Contains(got, "<a>") {
		t.Errorf("%v: %s", err, got)
	}
}
