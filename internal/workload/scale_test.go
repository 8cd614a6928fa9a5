package workload

import (
	"slices"
	"testing"
)

func TestChancesAreWorkedOutOnceForAllSources(t *testing.T) {
	w := Workload{Shape: Shape{Tokens: slices.Repeat([]int{1}, 16), TopK: 8, Experts: 128}, Rule: Rule{Kind: Zipf, Exponent: 1}}
	first := w.chances(0)
	if &w.chances(1)[0] != &first[0] {
		t.Error("they were worked out again")
	}
	for name, change := range map[string]func(*Workload){
		"exponent": func(w *Workload) { w.Rule.Exponent = 2 },
		"top-k":    func(w *Workload) { w.TopK = 4 },
		"experts":  func(w *Workload) { w.Experts = 64 },
	} {
		other := w
		if change(&other); slices.Equal(w.chances(0), other.chances(0)) {
			t.Errorf("they were kept for another %s", name)
		}
	}
}
