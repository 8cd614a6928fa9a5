package config

import (
	"cmp"
	"fmt"

	"epbench/internal/workload"
	"epbench/internal/workload/trace"
)

// Defaulted marks the values that no flag gave, which a model or a trace may replace.
type Defaulted struct{ Hidden, TopK, Experts, Routing bool }

// WithModel takes from a model whatever the flags left open.
func (c Case) WithModel(m workload.Model) (Case, error) {
	for _, figure := range []struct {
		flag        string
		open        *bool
		into        *int
		value, most int
	}{
		{"hidden", &c.Defaulted.Hidden, &c.Hidden, m.Hidden, MaxHidden},
		{"topk", &c.Defaulted.TopK, &c.TopK, m.TopK, MaxTopK},
		{"experts", &c.Defaulted.Experts, &c.Experts, m.Experts, MaxExperts},
	} {
		switch {
		case !*figure.open:
		case figure.value == 0:
			return c, fmt.Errorf("has no value for --%s under any key that is known; give that flag", figure.flag)
		case figure.value > figure.most:
			return c, fmt.Errorf("gives --%s=%d, more than the limit of %d", figure.flag, figure.value, figure.most)
		default:
			*figure.into, *figure.open = figure.value, false
		}
	}
	if c.Defaulted.Routing && m.Groups.Count > 0 {
		c.Routing.Kind = workload.Grouped
	}
	if c.Routing.Kind == workload.Grouped {
		c.Routing.Groups = cmp.Or(c.Routing.Groups, m.Groups)
	}
	c.Model = m.Name
	return c, nil
}

// Expected is what the case asks of a trace.
func (c Case) Expected(m workload.Model, ranks int) trace.Expected {
	expected := trace.Expected{Experts: c.experts(ranks), ExpertsAssumed: c.Defaulted.Experts, Layers: m.Layers}
	if !c.Defaulted.TopK {
		expected.TopK = c.TopK
	}
	return expected
}

// WithTrace takes from a trace, which has met what was Expected, whatever is still open.
func (c Case) WithTrace(facts trace.Facts) (Case, error) {
	if facts.Experts > MaxExperts {
		return c, fmt.Errorf("needs %d experts, more than the limit of %d", facts.Experts, MaxExperts)
	}
	c.Experts, c.TopK = facts.Experts, cmp.Or(facts.TopK, c.TopK)
	return c, nil
}
