package workload

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"epbench/internal/workload/trace"
)

func traceOf(t testing.TB, text []byte, experts int) (*trace.Trace, error) {
	t.Helper()
	return traceAs(t, text, trace.Expected{Experts: experts})
}

func traceAs(t testing.TB, text []byte, expected trace.Expected) (*trace.Trace, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	recorded, err := trace.Open(path, expected, func() {})
	if err == nil {
		t.Cleanup(recorded.Close)
	}
	return recorded, err
}

// replayed gives each rank's own copy of the workload. Each is on a node of its own.
func replayed(t testing.TB, recorded *trace.Trace, shape Shape, steps int) (byRank []Workload, warnings string) {
	t.Helper()
	return replayedAs(t, recorded, Workload{Shape: shape, Rule: Rule{Kind: Traced}}, steps)
}

func replayedAs(t testing.TB, recorded *trace.Trace, w Workload, steps int) (byRank []Workload, warnings string) {
	t.Helper()
	nodeOf := make([]int, w.Ranks())
	for rank := range nodeOf {
		nodeOf[rank] = rank
	}
	cut, err := w.Cut(recorded, steps, nodeOf, func() {})
	if err != nil {
		t.Fatal(err)
	}
	w.Replay = cut.Replay
	byRank = slices.Repeat([]Workload{w}, w.Ranks())
	for rank, excerpt := range cut.Excerpts {
		byRank[rank].Replay.Excerpt = excerpt
	}
	return byRank, strings.Join(cut.Warnings, "\n")
}

func mustTrace(t *testing.T, key string, lists any, experts int) *trace.Trace {
	t.Helper()
	text, _ := json.Marshal(map[string]any{key: lists})
	recorded, err := traceOf(t, text, experts)
	if err != nil {
		t.Fatal(err)
	}
	return recorded
}

// telling picks say where they are from: the layer, then 100 more than the token.
func telling(t *testing.T, tokens, layers int, dense ...int) *trace.Trace {
	t.Helper()
	ids := make([][][2]int, tokens)
	for token := range ids {
		ids[token] = make([][2]int, layers)
		for layer := range layers {
			if !slices.Contains(dense, layer) {
				ids[token][layer] = [2]int{layer, 100 + token}
			}
		}
	}
	return mustTrace(t, "routed_experts", ids, 300)
}

func TestStepsWalkLayersAndThenTokens(t *testing.T) {
	byRank, warnings := replayed(t, telling(t, 5, 4, 0, 2), Shape{Tokens: []int{2, 0, 1}, TopK: 2, Experts: 300}, 100)
	var got []string
	for index := range byRank[0].PoolSize() {
		got = append(got, fmt.Sprint(byRank[0].Route(0, index).Picks, byRank[2].Route(2, index).Picks))
	}
	want := []string{"[1 100 1 101] [1 102]", "[3 100 3 101] [3 102]", "[1 103 1 104] [1 100]", "[3 103 3 104] [3 100]"}
	if !slices.Equal(got, want) || warnings != "" {
		t.Errorf("got %q, want %q; warnings: %s", got, want, warnings)
	}
	// Of a peer's picks, a rank holds those that come to it, and no others.
	for rank, want := range map[int]string{1: "[-1 103 -1 104]", 2: "[-1 -1 -1 -1]"} {
		if got := fmt.Sprint(byRank[rank].Route(0, 2).Picks); got != want {
			t.Errorf("rank %d sees rank 0 pick %s, want %s", rank, got, want)
		}
	}
	if got, want := byRank[0].Flows(nil), []Flow{{3, 2, 2}, {3, 0, 0}, {0, 2, 2}}; !slices.Equal(got, want) {
		t.Errorf("flows are %v, want %v", got, want)
	}
}

func TestThePoolHoldsOnlyWhatStepsUse(t *testing.T) {
	recorded := telling(t, 100, 61, 0, 1, 2)
	for _, test := range []struct {
		tokens, steps, pool int
		warning             string
	}{
		{1, 112, 112, ""},
		{1, 1_000_000, 58 * 70, ""},
		{50, 1000, 58 * 2, ""},
		{1, 20, 20, "the steps reach only 20 of the trace's 58 routed layers; raise --iters"},
		{101, 1000, 58, "the trace has 100 tokens and a step takes 101, so they repeat within a step"},
	} {
		byRank, warnings := replayed(t, recorded, Shape{Tokens: []int{test.tokens}, TopK: 2, Experts: 300}, test.steps)
		if w := byRank[0]; w.PoolSize() != test.pool || len(w.Replay.Excerpt) != test.pool || warnings != test.warning {
			t.Errorf("%+v: the pool has %d, and the warnings are %q", test, w.PoolSize(), warnings)
		}
	}
	huge := Workload{Shape: Shape{Tokens: slices.Repeat([]int{1 << 22}, 9), TopK: 2, Experts: 300}}
	if _, err := huge.Cut(recorded, 100, make([]int, 9), func() {}); !strings.Contains(fmt.Sprint(err), "more than the limit") {
		t.Errorf("an oversized step gave %v", err)
	}
}

func TestStepsTooLargeForEveryLayerTakeSomeEvenly(t *testing.T) {
	var c Cut
	if got := c.thin([]int{3, 4, 5, 6, 7, 8, 9, 10}, 4); !slices.Equal(got, []int{3, 5, 7, 9}) || len(c.Warnings) != 1 {
		t.Errorf("got layers %v, and warnings %q", got, c.Warnings)
	}
}

func TestRepeatsAndFillingAreDropped(t *testing.T) {
	recorded := mustTrace(t, "routed_experts", [][]int{{5, 5, 5}, {0, 0, 0}, {0, -1, -1}, {2, 0, 2}}, 8)
	byRank, warnings := replayed(t, recorded, Shape{Tokens: []int{4}, TopK: 3, Experts: 8}, 9)
	if got := fmt.Sprint(byRank[0].Route(0, 0).Picks); got != "[5 -1 -1 -1 -1 -1 0 -1 -1 2 0 -1]" || !strings.HasPrefix(warnings, "3 of the trace's picks repeat") {
		t.Errorf("got %s, and warnings %q", got, warnings)
	}
}

func TestCountsGiveEachLayerItsLoad(t *testing.T) {
	const tokens = 8000
	recorded := mustTrace(t, "logical_count", [][][]int{{{0, 0, 0, 0}, {1, 2, 3, 4}}, {{0, 0, 9, 0}, {90, 5, 0, 5}}}, 4)
	byRank, _ := replayed(t, recorded, Shape{Tokens: []int{tokens, 0}, TopK: 2, Experts: 4}, 100)
	want := [][]float64{{0.2, 0.4, 0.6, 0.8}, {0, 0, 1, 0}, {1, 0.5, 0, 0.5}}
	if byRank[0].PoolSize() != len(want) {
		t.Fatalf("the pool has %d routings", byRank[0].PoolSize())
	}
	for index := range want {
		for expert, count := range tally(t, byRank[0], 0, index) {
			expectShare(t, fmt.Sprint("routing ", index, ", expert ", expert), count, tokens, want[index][expert])
		}
	}
	if in := byRank[0].Flows(nil)[0].In; in != 1.5*tokens {
		t.Errorf("rank 0 needs room for %g picks, want those of its busiest routing", in)
	}
}

// FuzzReplay wants any trace that is accepted to give distinct experts, which their ranks know of.
func FuzzReplay(f *testing.F) {
	f.Add([]byte(`{"routed_experts": [[[1, 1, 7], [0, 0, 0]], [[-1, 2, 3], [4, 0, 0]]]}`))
	f.Add([]byte(`{"logical_count": [[1e-320, 9e18, 1, 0, 3, 3, 3, 3], [0, 0, 0, 0, 0, 0, 0, 1]]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		recorded, err := traceOf(t, text, 8)
		if err != nil {
			return
		}
		shape := Shape{Tokens: []int{3, 0, 2}, TopK: recorded.TopK, Experts: 8}
		if shape.TopK == 0 {
			shape.TopK = 3
		}
		byRank, _ := replayed(t, recorded, shape, 6)
		for index := range byRank[0].PoolSize() {
			for source, w := range byRank {
				for expert, sent := range tally(t, w, source, index) {
					if awaited := tally(t, byRank[w.Owner(expert)], source, index)[expert]; awaited != sent {
						t.Fatalf("rank %d sends expert %d %d rows, and its rank expects %d", source, expert, sent, awaited)
					}
				}
			}
		}
	})
}
