package verify

import (
	"cmp"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/workload"
)

// A term is one row of the sum that a token's owner takes.
type term struct {
	rank    int
	pick    int // the first one that it covers
	experts []int32
	weight  float32
	// compute sets the checker's output to the row.
	compute func()
}

// termsOf lists a token's terms in the order in which they are added. The function
// outputOf sets the checker's output to what a pick's expert made.
func (c *Checker) termsOf(routing workload.Routing, token int, outputOf func(pick int)) (terms []term) {
	first := token * c.work.TopK
	for pick := first; pick < first+c.work.TopK; pick++ {
		if routing.Picks[pick] == workload.Dropped {
			continue
		}
		rank := int(c.pool.Owner[routing.Picks[pick]])
		if _, inCombine := c.tookPart(rank); inCombine {
			terms = append(terms, term{
				rank: rank, pick: pick, experts: routing.Picks[pick : pick+1],
				weight: routing.Weights[pick], compute: func() { outputOf(pick) },
			})
		}
	}
	if c.pool.Protocol != engine.HT {
		return terms
	}
	var partials []term
	for _, ofOneRank := range lists.GroupBy(terms, func(t term) int { return t.rank }) {
		partials = append(partials, c.partialSum(ofOneRank))
	}
	slices.SortFunc(partials, func(a, b term) int { return cmp.Compare(a.rank, b.rank) })
	return partials
}

// partialSum is what one rank makes of its terms of a token.
func (c *Checker) partialSum(terms []term) term {
	sum := term{rank: terms[0].rank, pick: terms[0].pick, weight: 1}
	for _, t := range terms {
		sum.experts = append(sum.experts, t.experts...)
	}
	sum.compute = func() {
		for _, t := range terms {
			t.compute()
			c.partial.Add(c.output, t.weight)
		}
		c.partial.Finish(c.output)
	}
	return sum
}
