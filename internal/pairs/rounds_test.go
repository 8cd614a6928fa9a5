package pairs

import "testing"

func TestEveryPairMeetsOnceInRoundsOfDisjointPairs(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 4, 5, 6, 7, 8, 63, 64} {
		roundOf := map[[2]int]int{}
		for rank := range ranks {
			last := -1
			for round, peer := range Partners(rank, ranks) {
				if round <= last || round >= ranks || peer == rank {
					t.Fatalf("%d ranks: rank %d meets %d in round %d, after round %d", ranks, rank, peer, round, last)
				}
				roundOf[[2]int{rank, peer}], last = round, round
			}
		}
		if len(roundOf) != ranks*(ranks-1) {
			t.Errorf("%d ranks have %d meetings", ranks, len(roundOf))
		}
		for pair, round := range roundOf {
			if theirs := roundOf[[2]int{pair[1], pair[0]}]; theirs != round {
				t.Fatalf("%d ranks: %v come in rounds %d and %d", ranks, pair, round, theirs)
			}
		}
	}
}
