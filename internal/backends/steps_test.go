package backends_test

import (
	"fmt"

	"epbench/internal/device"
	"epbench/internal/ep"
	"epbench/internal/workload"
)

// A stepCase is a shape for up to three ranks.
type stepCase struct {
	name                  string
	dtype                 device.DType
	tokens                []int
	hidden, topK, experts int
	drop                  float64
}

var stepCases = []stepCase{
	{"fp8", device.FP8, []int{24, 24, 24}, 7168, 4, 12, 0},
	{"fp8-pow2, odd hidden, uneven tokens and experts", device.FP8Pow2, []int{9, 1, 30}, 1153, 3, 8, 0.3},
	{"bf16, odd hidden", device.BF16, []int{5, 6, 7}, 129, 7, 7, 0.1},
	{"one token of one channel", device.FP8, []int{1, 0, 0}, 1, 2, 5, 0},
	{"a rank with no tokens and one with no experts", device.FP8, []int{0, 8, 8}, 200, 1, 2, 0},
	{"no tokens at all", device.BF16, []int{0, 0, 0}, 64, 2, 6, 0},
	{"every pick dropped", device.FP8, []int{4, 4, 4}, 130, 2, 6, 1},
	{"one expert", device.FP8, []int{17, 17, 17}, 255, 1, 1, 0},
}

// stepChecks hold dispatch and combine to the reference.
func stepChecks() (checks []check) {
	for _, c := range stepCases {
		for _, protocol := range []ep.Protocol{ep.LL, ep.HT} {
			checks = append(checks, check{fmt.Sprintf("dispatch and combine, %s: %s", protocol, c.name), func(m *member) error { return c.run(m, protocol) }})
		}
	}
	return checks
}

func (c stepCase) run(m *member, protocol ep.Protocol) error {
	shape := workload.Shape{Tokens: c.tokens[:m.ranks], Hidden: c.hidden, TopK: c.topK, Experts: c.experts}
	plan, err := ep.NewPlan(m.group, workload.Workload{Shape: shape, Seed: 1, Drop: c.drop}, c.dtype)
	if err != nil {
		return err
	}
	plan.Protocol = protocol
	if err := m.open(); err != nil {
		return err
	}
	x, err := ep.New(plan, m.device, m.fabric)
	if err != nil {
		return err
	}
	checker, barrier := ep.NewChecker(x), m.fabric.Barrier
	received := func(experts bool) func() error { return func() error { return checker.CheckReceived(experts) } }
	combined := func(experts bool) func() error { return func() error { return checker.CheckCombined(experts) } }
	backToBack := func() error {
		return m.allocatesNothing(6, func() error { return inOrder(x.Dispatch, x.Combine) })
	}
	err = inOrder(x.Connect,
		checker.Poison, checker.FreshPayload, barrier, x.Dispatch, received(true), x.Combine, combined(true), barrier,
		checker.Poison, checker.FreshPayload, checker.FillKnownOutputs, barrier, backToBack, received(false), combined(false),
		x.Combine, x.Combine, combined(false),
		m.leave, x.Close)
	switch least := int64(2 * c.tokens[m.rank] * c.hidden); {
	case err != nil:
		return err
	case checker.Wrong > 0:
		return fmt.Errorf("%d of %d elements are wrong; %s", checker.Wrong, checker.Checked, checker.First)
	case checker.Checked < least:
		return fmt.Errorf("only %d elements were checked, want at least %d", checker.Checked, least)
	}
	return nil
}
