package config

import (
	"cmp"
	"fmt"
	"slices"

	"epbench/internal/workload"
)

// usualGroups are DeepSeek-V3's, for grouped routing where nothing names any.
var usualGroups = workload.Groups{Count: 8, Chosen: 4}

// Workload fits the case to a number of ranks, or says why it does not fit.
func (c Case) Workload(ranks int) (workload.Workload, error) {
	shape := workload.Shape{Tokens: c.TokensByRank, Hidden: c.Hidden, TopK: c.TopK, Experts: c.experts(ranks)}
	if shape.Tokens == nil {
		shape.Tokens = slices.Repeat([]int{c.Tokens}, ranks)
	}
	rule := c.Routing
	if rule.Kind == workload.Grouped {
		rule.Groups = cmp.Or(rule.Groups, usualGroups)
	}
	var err error
	switch {
	case ranks > MaxRanks:
		err = fmt.Errorf("%d ranks are more than the limit of %d", ranks, MaxRanks)
	case len(shape.Tokens) != ranks:
		err = fmt.Errorf("--tokens-by-rank has %d values, but there are %d ranks", len(shape.Tokens), ranks)
	case shape.Experts > MaxExperts:
		err = fmt.Errorf("--experts-per-rank=%d on %d ranks is more than the limit of %d experts", c.ExpertsPerRank, ranks, MaxExperts)
	case shape.TopK > shape.Experts:
		err = fmt.Errorf("--topk=%d is more than the %d experts, and a token's experts are distinct", shape.TopK, shape.Experts)
	default:
		if err = rule.Fits(shape); err != nil {
			err = fmt.Errorf("--routing=%v %w", c.Routing, err)
		}
	}
	return workload.Workload{Shape: shape, Rule: rule, Seed: c.Seed, Drop: c.Drop}, cmp.Or(err, c.checkMask(ranks), c.checkInjections(ranks))
}

// MapRequest is what the case asks of an expert map.
func (c Case) MapRequest() workload.MapRequest {
	return workload.MapRequest{
		Name: cmp.Or(c.ExpertMap, workload.Contiguous), Redundant: c.RedundantExperts,
		RedundantAssumed: c.Defaulted.Redundant, ExpertsAssumed: c.Defaulted.Experts,
	}
}

func (c Case) experts(ranks int) int { return cmp.Or(c.Experts, c.ExpertsPerRank*ranks) }
