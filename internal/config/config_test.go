package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestWorkloadFitsTheRanks(t *testing.T) {
	for want, c := range map[string]Case{
		"{[5 5 5] 7 2 12}": {Tokens: 5, Hidden: 7, TopK: 2, ExpertsPerRank: 4},
		"{[0 1 2] 7 2 2}":  {Tokens: 5, TokensByRank: []int{0, 1, 2}, Hidden: 7, TopK: 2, ExpertsPerRank: 4, Experts: 2},
	} {
		if work, err := c.Workload(3); err != nil || fmt.Sprint(work.Shape) != want {
			t.Errorf("got %v and %v, want %s", work.Shape, err, want)
		}
	}
}

func TestWorkloadNamesTheFlagThatDoesNotFit(t *testing.T) {
	for want, c := range map[string]Case{
		"--tokens-by-rank has 2 values": {TokensByRank: []int{1, 1}, Experts: 1},
		"--experts-per-rank=1048576":    {ExpertsPerRank: MaxExperts},
		"--topk=4 is more than the 3":   {TopK: 4, ExpertsPerRank: 1},
		"--inject=kill:3 names rank 3":  {Experts: 1, Inject: Injections{{Kind: Kill, Rank: 3}}},
	} {
		if _, err := c.Workload(3); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
