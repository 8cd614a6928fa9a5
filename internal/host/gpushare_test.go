package host

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestShareGPUs(t *testing.T) {
	// A word is a task, and a letter is a GPU.
	for _, c := range []struct {
		name, visible string
		ranks         int
		want          string
	}{
		{"one task a node", "abcdefgh", 0, "abcdefgh"},
		{"eight tasks see all", strings.Repeat("abcdefgh ", 8), 0, "a b c d e f g h"},
		{"a GPU for each task", "c a d b", 0, "c a d b"},
		{"two tasks under mpirun", "abcdefgh abcdefgh", 0, "abcd efgh"},
		{"uneven", "abcdefgh abcdefgh abcdefgh", 0, "abc def gh"},
		{"more tasks than GPUs", "ab ab ab ab ab", 0, "a b a b a"},
		{"different orders", "abcd dcba", 0, "ab dc"},
		{"overlap", "abc ab a", 0, "c b a"},
		{"forced sharing is even", "ab a a b", 0, "b a a b"},
		{"a GPU listed twice", "aab", 0, "ab"},
		{"fewer ranks than GPUs", "abcdefgh abcdefgh", 2, "ab cd"},
		{"more ranks than GPUs", "ab", 5, "aaabb"},
		{"no tasks", "", 0, ""},
	} {
		var visible [][]string
		for task := range strings.FieldsSeq(c.visible) {
			visible = append(visible, strings.Split(task, ""))
		}
		var tasks []string
		for _, share := range ShareGPUs(visible, c.ranks) {
			tasks = append(tasks, strings.Join(share, ""))
		}
		if got := strings.Join(tasks, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestShareGPUsWithATaskThatSeesNone(t *testing.T) {
	for ranks, want := range map[int][][]string{0: {{""}, {"a"}}, 2: {{"", ""}, {"a", "a"}}} {
		if got := ShareGPUs([][]string{nil, {"a"}}, ranks); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// leastCrowding tries every way to place the items, for the least sum of squared loads.
func leastCrowding[Bin comparable](choices [][]Bin, load map[Bin]int) int {
	if len(choices) == 0 {
		return crowdingOf(load)
	}
	var sums []int
	for _, bin := range choices[0] {
		load[bin]++
		sums = append(sums, leastCrowding(choices[1:], load))
		load[bin]--
	}
	return slices.Min(sums)
}

func crowdingOf[Bin comparable](load map[Bin]int) (sum int) {
	for _, n := range load {
		sum += n * n
	}
	return sum
}

func TestShareGPUsIsAsEvenAsPossible(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
		t.Cleanup(func() { _ = seed.Set("0") })
	}
	gpus := rapid.SliceOfNDistinct(rapid.SampledFrom(strings.Split("abcde", "")), 1, 4, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		visible := rapid.SliceOfN(gpus, 1, 4).Draw(t, "visible")
		for ranks := range 3 {
			checkGPUShares(t, visible, ranks)
		}
	})
}

func checkGPUShares(t *rapid.T, visible [][]string, ranks int) {
	shares := ShareGPUs(visible, ranks)
	if again := ShareGPUs(visible, ranks); !slices.EqualFunc(shares, again, slices.Equal) {
		t.Fatalf("got %v, then %v", shares, again)
	}
	var choicesByRank [][]string
	users, seenBy := map[string]int{}, map[string][]int{}
	for task, share := range shares {
		if len(share) != cmp.Or(ranks, max(len(share), 1)) {
			t.Fatalf("task %d has %d ranks: %v", task, len(share), shares)
		}
		for _, gpu := range share {
			if !slices.Contains(visible[task], gpu) {
				t.Fatalf("task %d cannot see %s: %v", task, gpu, shares)
			}
			users[gpu]++
			choicesByRank = append(choicesByRank, visible[task])
		}
		for _, gpu := range visible[task] {
			seenBy[gpu] = append(seenBy[gpu], task)
		}
	}
	if crowdingOf(users) != leastCrowding(choicesByRank, map[string]int{}) {
		t.Fatalf("%v could share less", shares)
	}
	if ranks > 0 {
		return
	}
	if len(users) != len(seenBy) {
		t.Fatalf("%v leaves a GPU idle", shares)
	}
	for _, share := range shares {
		for _, gpu := range share {
			if len(share) > 1 && users[gpu] > 1 {
				t.Fatalf("%v has a spare rank on the shared GPU %s", shares, gpu)
			}
			for _, other := range seenBy[gpu] {
				if len(shares[other]) < len(share)-1 {
					t.Fatalf("%v should give %s to task %d", shares, gpu, other)
				}
			}
		}
	}
}
