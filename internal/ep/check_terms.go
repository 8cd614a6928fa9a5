package ep

import (
	"cmp"
	"slices"

	"epbench/internal/device"
	"epbench/internal/workload"
)

// A term is one row of the sum that a token's owner takes.
type term struct {
	rank    int
	experts []int32
	weight  float32
	expect  func()     // sets the checker's output to the row
	at      device.Ptr // where the reduce read it
}

// termsOf lists a token's terms in the order of their adding. The function that
// it is given sets the checker's output to that of a pick's expert.
func (c *Checker) termsOf(routing workload.Routing, token int, expect func(pick int)) (terms []term) {
	x, first := c.x, token*c.x.work.TopK
	for pick := first; pick < first+x.work.TopK; pick++ {
		if routing.Picks[pick] == workload.Dropped {
			continue
		}
		if rank := x.work.Owner(int(routing.Picks[pick])); x.peers[rank].inCombine {
			terms = append(terms, term{rank, routing.Picks[pick : pick+1], routing.Weights[pick], func() { expect(pick) }, x.rows[pick]})
		}
	}
	if x.Protocol != HT {
		return terms
	}
	slices.SortStableFunc(terms, func(a, b term) int { return cmp.Compare(a.rank, b.rank) })
	var partials []term
	for len(terms) > 0 {
		n := 1
		for n < len(terms) && terms[n].rank == terms[0].rank {
			n++
		}
		partials, terms = append(partials, c.partialSum(token, terms[:n])), terms[n:]
	}
	return partials
}

// partialSum is what one rank makes of its terms of a token.
func (c *Checker) partialSum(token int, terms []term) term {
	sum := term{rank: terms[0].rank, weight: 1, expect: func() {
		for _, t := range terms {
			t.expect()
			c.partial.Add(c.output, t.weight)
		}
		c.partial.Finish(c.output)
	}}
	for _, t := range terms {
		sum.experts = append(sum.experts, t.experts...)
	}
	topK := c.x.work.TopK
	if i := slices.IndexFunc(c.x.stops[token*topK:][:topK], func(s stop) bool { return s.rank() == sum.rank }); i >= 0 {
		sum.at = c.x.rows[token*topK+i]
	}
	return sum
}
