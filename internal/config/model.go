package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"epbench/internal/workload"
	"epbench/internal/workload/trace"
)

// Defaulted marks the values that no flag gave, which a model or a trace may replace.
type Defaulted struct{ Hidden, TopK, Experts, Routing, Drop, Redundant bool }

// WithModel takes from a model whatever the flags left open.
func (c Case) WithModel(m workload.Model) (Case, error) {
	for _, figure := range []struct {
		flag        string
		open        *bool
		into        *int
		value, most int
	}{
		{"experts", &c.Defaulted.Experts, &c.Experts, m.Experts, MaxExperts},
		{"hidden", &c.Defaulted.Hidden, &c.Hidden, m.Hidden, MaxHidden},
		{"topk", &c.Defaulted.TopK, &c.TopK, m.TopK, MaxTopK},
	} {
		switch {
		case !*figure.open:
		case figure.value == 0:
			return c, lacking(m, figure.flag)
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
	if c.Defaulted.Drop && m.ZeroExperts > 0 {
		c.Drop = float64(m.ZeroExperts) / float64(m.ZeroExperts+cmp.Or(m.Experts, c.Experts))
	}
	c.Model = m.Name
	return c, nil
}

// lacking adds the model's warnings, since an unknown key may be the one that is missed.
func lacking(m workload.Model, flag string) error {
	why := fmt.Sprintf("has no value for --%s under any key that is known; give that flag", flag)
	if m.Lacks[flag] != "" {
		why = fmt.Sprintf("%s; give --%s", m.Lacks[flag], flag)
	}
	return errors.New(strings.Join(append([]string{why}, m.Warnings...), "; "))
}

// Expected is what the case asks of a trace.
func (c Case) Expected(m workload.Model, ranks int) trace.Expected {
	_, isPreset := workload.Preset(m.Name)
	expected := trace.Expected{
		Experts: c.experts(ranks), ExpertsAssumed: c.Defaulted.Experts, ZeroExperts: m.ZeroExperts,
		Layers: m.Layers, LayersAssumed: isPreset,
	}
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
	c.Experts = facts.Experts
	c.TopK = cmp.Or(facts.TopK, c.TopK)
	if c.Defaulted.Drop && facts.HasZeroExperts { // so the model's share must not be dropped again
		c.Drop = 0
	}
	return c, nil
}
