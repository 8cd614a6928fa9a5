package workload

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func ruled(t testing.TB, text string, shape Shape) Workload {
	t.Helper()
	rule, err := ParseRule(text)
	if err == nil {
		err = rule.Fits(shape)
	}
	if err != nil {
		t.Fatal(text, err)
	}
	return Workload{Shape: shape, Rule: rule, Seed: 7}
}

// tally counts a rank's picks by expert, and fails on a token that repeats one.
func tally(t testing.TB, w Workload, rank, index int) []int {
	t.Helper()
	counts := make([]int, w.Experts)
	for picks := range slices.Chunk(w.Route(rank, index).Picks, w.TopK) {
		for k, expert := range picks {
			if expert == Dropped {
				continue
			}
			if counts[expert]++; slices.Contains(picks[:k], expert) {
				t.Fatalf("%v: picks %v", w.Rule, picks)
			}
		}
	}
	return counts
}

func TestEachRuleGivesItsLoad(t *testing.T) {
	const tokens = 8000
	shape := Shape{Tokens: []int{0, tokens, 0}, TopK: 2, Experts: 7} // ranks hold 0-2, 3-4 and 5-6
	const harmonic, squares = 363.0 / 140, 0.511797                  // sums of 1/n from 1 to 7, and of 1/n² from 2
	for rule, want := range map[string]func(expert float64) float64{
		"zipf:0": func(float64) float64 { return 2.0 / 7 },
		"zipf:1": func(e float64) float64 { return 2 / (e + 1) / harmonic },
		// Expert 0 cannot be picked more than once, so the rest share one pick.
		"zipf:2":      func(e float64) float64 { return min(1, 1/(e+1)/(e+1)/squares) },
		"hot:2":       func(e float64) float64 { return []float64{1, 1, 1, 1, 1, 4, 4}[int(e)] * 2 / 13 },
		"local":       func(e float64) float64 { return []float64{0, 0, 0, 1, 1, 0, 0}[int(e)] },
		"remote":      func(e float64) float64 { return []float64{1, 1, 1, 0, 0, 1, 1}[int(e)] * 2 / 5 },
		"grouped:3:1": func(e float64) float64 { return []float64{2, 2, 2, 3, 3, 3, 3}[int(e)] / 9 },
	} {
		for expert, count := range tally(t, ruled(t, rule, shape), 1, 3) {
			expectShare(t, fmt.Sprint(rule, ", expert ", expert), count, tokens, want(float64(expert)))
		}
	}
}

func TestAnyTwoExpertsCanGoTogether(t *testing.T) {
	pairs := map[[2]int32]bool{}
	for picks := range slices.Chunk(ruled(t, "zipf:0", Shape{Tokens: []int{5000, 0}, TopK: 2, Experts: 6}).Route(0, 0).Picks, 2) {
		pairs[[2]int32(picks)] = true
	}
	if len(pairs) != 6*5 {
		t.Errorf("%d of the 30 ordered pairs were drawn", len(pairs))
	}
}

func TestGroupedTokensReachTheChosenNumberOfGroups(t *testing.T) {
	most := 0
	for picks := range slices.Chunk(ruled(t, "grouped:8:4", Shape{Tokens: []int{500}, TopK: 8, Experts: 256}).Route(0, 0).Picks, 8) {
		groups := map[int32]bool{}
		for _, expert := range picks {
			groups[expert/32] = true
		}
		most = max(most, len(groups))
	}
	if most != 4 {
		t.Errorf("tokens reach up to %d groups, want 4", most)
	}
}

func TestFlowsAreWhatIsDrawn(t *testing.T) {
	nodeOf := []int{0, 0, 1, 1}
	for _, rule := range []string{"uniform", "grouped:4:2", "zipf:1.5", "hot:3", "local", "remote"} {
		w := ruled(t, rule, Shape{Tokens: []int{4000, 0, 1000, 2000}, TopK: 3, Experts: 16})
		w.Drop = 0.25
		drawn := make([]Flow, w.Ranks())
		for source := range drawn {
			for expert, count := range tally(t, w, source, 0) {
				owner := w.Owner(expert)
				drawn[owner].In += float64(count)
				if owner != source {
					drawn[source].OffRank += float64(count)
				}
				if nodeOf[owner] != nodeOf[source] {
					drawn[source].OffNode += float64(count)
				}
			}
		}
		far := func(a, b float64) bool { return !(math.Abs(a-b) <= 5*math.Sqrt(b)+1e-6) }
		for rank, f := range w.Flows(nodeOf) {
			if d := drawn[rank]; far(f.In, d.In) || far(f.OffRank, d.OffRank) || far(f.OffNode, d.OffNode) {
				t.Errorf("%s, rank %d: expected %+v, drew %+v", rule, rank, f, d)
			}
		}
	}
}

func TestRulesThatDoNotFit(t *testing.T) {
	for text, want := range map[string]string{
		"hot:4": "the last rank is 3", "hot:3": "holds none", "local": "there are 1 on it", "remote": "there are 2 on other ranks",
		"grouped:3:2": "from 2 of 3 groups", "zipf": "zipf:S", "zipf:nan": "zipf:S", "zipf:-1": "zipf:S", "hot:-1": "hot:RANK",
		"trace:": "trace:FILE", "grouped:2:3": "CHOSEN from 1", "grouped:2": "CHOSEN from 1", "local:1": "must be uniform,", "": "must be uniform,",
	} {
		rule, err := ParseRule(text)
		if err == nil {
			err = rule.Fits(Shape{Tokens: []int{1, 1, 1, 1}, TopK: 3, Experts: 3})
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzRule wants any rule that is accepted to give every token all its picks.
func FuzzRule(f *testing.F) {
	for _, text := range []string{"uniform", " Zipf: 10", "zipf:1e-9", "hot:1", "grouped:5:3", "local", "remote", "trace:a:b"} {
		f.Add(text, uint8(2), uint8(7), uint8(40))
	}
	f.Fuzz(func(t *testing.T, text string, ranks, topK, spare uint8) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRule(rule.String()); again != rule || err != nil {
			t.Fatalf("%q is spelled %v, which reads as %+v, %v", text, rule, again, err)
		}
		shape := Shape{Tokens: slices.Repeat([]int{5}, 1+int(ranks)), TopK: 1 + int(topK), Experts: 1 + int(topK) + int(spare)}
		if rule.Kind == Traced || rule == (Rule{Kind: Grouped}) || rule.Fits(shape) != nil {
			return
		}
		picks := 0
		for _, count := range tally(t, Workload{Shape: shape, Rule: rule}, int(ranks), 0) {
			picks += count
		}
		if picks != 5*shape.TopK {
			t.Fatalf("%v: %d picks for 5 tokens of top-%d", rule, picks, shape.TopK)
		}
	})
}
