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

// pickTerms lists a term for each of a token's picks that was combined. The function
// outputOf sets the checker's output to what a pick's expert made.
func (c *Checker) pickTerms(routing workload.Routing, token int, outputOf func(pick int)) (terms []term) {
	first := token * c.work.TopK
	for pick := first; pick < first+c.work.TopK; pick++ {
		if routing.Picks[pick] == workload.Dropped {
			continue
		}
		rank := int(c.pool.Owner[routing.Picks[pick]])
		if _, inCombine := c.tookPart(rank); inCombine {
			terms = append(terms, term{
				rank: rank, pick: pick, experts: routing.Picks[pick : pick+1],
				weight: c.weight(routing.Weights[pick]), compute: func() { outputOf(pick) },
			})
		}
	}
	return terms
}

// termsOf lists the rows that a token's owner adds, in the order in which the reference does.
func (c *Checker) termsOf(picks []term, expertsRan bool) (terms []term) {
	groupOf := func(t term) int { return t.rank }
	switch {
	case c.weighting == engine.WeightedByPick:
		groupOf = func(t term) int { return t.pick }
	case c.weighting == engine.WeightedByEngine && c.pool.Protocol != engine.HT:
		return picks
	}
	for _, group := range lists.GroupBy(picks, groupOf) {
		t := c.partialSum(group)
		if c.weighting != engine.WeightedByEngine && !expertsRan {
			// The known output in the group's place stands for its weighted sum.
			t.compute = group[0].compute
		}
		terms = append(terms, t)
	}
	slices.SortFunc(terms, func(a, b term) int { return cmp.Compare(groupOf(a), groupOf(b)) })
	return terms
}

// unroundedTerms lists the products whose true sum the engine approximates.
func (c *Checker) unroundedTerms(picks []term, expertsRan bool) []term {
	if c.weighting != engine.WeightedByEngine && !expertsRan {
		return c.termsOf(picks, false)
	}
	return picks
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
