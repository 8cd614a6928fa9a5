package workload

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func twoRanks(tokens, topK, experts int, drop float64) Workload {
	return Workload{Shape: Shape{Tokens: []int{tokens, tokens}, TopK: topK, Experts: experts}, Seed: 42, Drop: drop}
}

func TestExpertsAreSharedOutInOrder(t *testing.T) {
	for ranks := 1; ranks <= 12; ranks++ {
		for experts := 1; experts <= 40; experts++ {
			shape, next := Shape{Tokens: make([]int, ranks), Experts: experts}, 0
			for rank := range ranks {
				first, count := shape.ExpertsOf(rank)
				if want := (experts + ranks - 1 - rank) / ranks; first != next || count != want {
					t.Fatalf("%d experts on %d ranks: rank %d has %d from %d, want %d from %d", experts, ranks, rank, count, first, want, next)
				}
				for ; next < first+count; next++ {
					if got := shape.Owner(next); got != rank {
						t.Fatalf("%d experts on %d ranks: Owner(%d) is %d, want %d", experts, ranks, next, got, rank)
					}
				}
			}
		}
	}
}

func TestPicksAreDistinctAndWeightsSumToOne(t *testing.T) {
	for _, c := range [][2]int{{1, 1}, {2, 3}, {8, 8}, {8, 72}, {256, 257}, {32, 1 << 20}} {
		topK, experts := c[0], c[1]
		r := twoRanks(200, topK, experts, 0).Route(1, 3)
		for token := range 200 {
			picks := slices.Compact(slices.Sorted(slices.Values(r.Picks[token*topK:][:topK])))
			if len(picks) != topK || picks[0] < 0 || int(picks[topK-1]) >= experts {
				t.Fatalf("top-%d of %d: picks %v", topK, experts, picks)
			}
			weights, sum := r.Weights[token*topK:][:topK], 0.0
			for _, weight := range weights {
				sum += float64(weight)
			}
			if math.Abs(sum-1) > 1e-5 || slices.Min(weights) < 0.25/float32(topK) {
				t.Fatalf("top-%d: weights %v", topK, weights)
			}
		}
	}
}

// expectShare allows five standard deviations.
func expectShare(t *testing.T, what string, count, trials int, share float64) {
	t.Helper()
	if mean := float64(trials) * share; math.Abs(float64(count)-mean) > 5*math.Sqrt(mean*(1-share)) {
		t.Errorf("%s: %d of %d, want about %.0f", what, count, trials, mean)
	}
}

func TestEveryExpertIsEquallyLikelyInEveryPlace(t *testing.T) {
	const tokens, topK, experts = 50_000, 4, 11
	var counts [topK][experts]int
	for pick, expert := range twoRanks(tokens, topK, experts, 0).Route(0, 0).Picks {
		counts[pick%topK][expert]++
	}
	for k := range counts {
		for expert, count := range counts[k] {
			expectShare(t, fmt.Sprintf("expert %d in place %d", expert, k), count, tokens, 1.0/experts)
		}
	}
}

func TestDropTakesItsShareAndLeavesTheRest(t *testing.T) {
	whole := twoRanks(10_000, 4, 16, 0).Route(0, 0)
	for _, drop := range []float64{0, 0.05, 0.5, 1} {
		r, dropped := twoRanks(10_000, 4, 16, drop).Route(0, 0), 0
		for pick, expert := range r.Picks {
			if expert == Dropped {
				dropped++
			} else if expert != whole.Picks[pick] || r.Weights[pick] != whole.Weights[pick] {
				t.Fatalf("drop %g changed pick %d", drop, pick)
			}
		}
		expectShare(t, fmt.Sprint("drop ", drop), dropped, len(r.Picks), drop)
	}
}

func TestNoTwoDrawsAreAlike(t *testing.T) {
	w, row, seen := twoRanks(8, 4, 64, 0), make([]uint16, 16), map[string]string{}
	note := func(draw any, name ...any) {
		key := fmt.Sprint(draw)
		if other, repeated := seen[key]; repeated {
			t.Fatalf("%v is the same as %s", name, other)
		}
		seen[key] = fmt.Sprintln(name...)
	}
	for w.Seed = range 3 {
		for rank := range 2 {
			for i := range w.PoolSize() {
				note(w.Route(rank, i).Picks, "routing", w.Seed, rank, i)
				w.KnownOutput(row, rank, int64(i))
				note(row, "output", w.Seed, rank, i)
				for generation := range 4 {
					w.Token(row, generation, rank, i)
					note(row, "token", w.Seed, generation, rank, i)
				}
			}
		}
	}
}

func TestPayloadIsFiniteAndReachesTheFloorOfAmax(t *testing.T) {
	row := make([]uint16, 128*500+1)
	Workload{}.Token(row, 1, 0, 0)
	var underFloor int
	for group := range slices.Chunk(row, 128) {
		var amax float64
		for _, bits := range group {
			amax = max(amax, math.Abs(float64(math.Float32frombits(uint32(bits)<<16))))
		}
		if !(amax > 0 && amax < 16) {
			t.Fatalf("a group's amax is %g", amax)
		}
		if amax < 1e-4 {
			underFloor++
		}
	}
	expectShare(t, "groups under the floor", underFloor, 500, 1.0/32)
	if underFloor == 0 {
		t.Error("no group is under the floor")
	}
}

// Stored results and dumps can be compared only while a seed keeps its meaning.
func TestSeedKeepsItsMeaning(t *testing.T) {
	w, token, output := twoRanks(2, 3, 72, 0.2), make([]uint16, 5), make([]uint16, 5)
	w.Token(token, 1, 1, 7)
	w.KnownOutput(output, 1, 7)
	const want = "{[-1 35 21 29 8 22] [0.19206174 0.58271354 0.22522475 0.45883262 0.18651567 0.35465172]} [35aa b4c6 3efd afe9 3eb5] [bdb0 3ebc be52 3e78 bdb6]"
	if got := fmt.Sprintf("%v %x %x", w.Route(1, 5), token, output); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
