// Package workload defines what a job exchanges: how many tokens there are, which experts they pick, and
// their values. Everything follows from a seed, so any rank can work out what any other sent.
package workload

// Shape is the size of one step.
type Shape struct {
	Tokens  []int // by rank
	Hidden  int
	TopK    int
	Experts int // in all; under a map, the slots
}

// Ranks is the number of ranks.
func (s Shape) Ranks() int { return len(s.Tokens) }

// ExpertsOf returns the contiguous ids that a rank holds. Where the experts do
// not divide evenly, the first ranks hold one more.
func (s Shape) ExpertsOf(rank int) (first, count int) { return shareOut(s.Experts, s.Ranks(), rank) }

func shareOut(experts, parts, part int) (first, count int) {
	each, extra := experts/parts, experts%parts
	if part < extra {
		return part * (each + 1), each + 1
	}
	return part*each + extra, each
}

// Owner is the rank that holds an expert.
func (s Shape) Owner(expert int) int {
	each, extra := s.Experts/s.Ranks(), s.Experts%s.Ranks()
	if expert < extra*(each+1) {
		return expert / (each + 1)
	}
	return (expert - extra) / each
}
