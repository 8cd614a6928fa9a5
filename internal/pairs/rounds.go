package pairs

import "iter"

// Partners gives a rank each of the others once, in rounds of disjoint pairs: a
// round-robin tournament. With an odd number of ranks, each rests in one round.
func Partners(rank, ranks int) iter.Seq2[int, int] {
	return func(yield func(round, peer int) bool) {
		// In each round, those whose sum is the round's number meet. The one that
		// would meet itself takes the last rank, if that is not in the circle.
		circle := ranks - 1 + ranks%2
		for round := range circle {
			peer := (round - rank + circle) % circle
			switch {
			case rank == circle:
				peer = round * (circle + 1) / 2 % circle
			case peer == rank:
				peer = circle
			}
			if peer < ranks && !yield(round, peer) {
				return
			}
		}
	}
}
