package compare

import (
	"math/rand/v2"
	"slices"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/internal/testenv"
)

func TestRatesOfFalseAlarmsAndOfCatches(t *testing.T) {
	testenv.Slow(t)
	const nights, cases, repeats, noise = 100, 100, 6, 0.03
	random := rand.New(rand.NewPCG(2026, 1))
	var red, caught int
	for night := range nights {
		before, after := figurestest.Night(random, 0, cases, repeats, noise), figurestest.Night(random, 1, cases, repeats, noise)
		if Judge(before, after, usual).Red() {
			red++
		}
		tokens := 1 + night
		figurestest.Slow(after, tokens, 1.2)
		if slices.ContainsFunc(Judge(before, after, usual).Cases, func(c *Case) bool { return c.Config.Tokens == tokens && c.Verdict == Slower }) {
			caught++
		}
	}
	t.Logf("of %d nights, %d were red for nothing, and %d caught the slower case", nights, red, caught)
	if red > nights/20 || caught < nights*19/20 {
		t.Error("at most 1 in 20 may be red for nothing, and 19 in 20 must catch it")
	}
}

func TestTheRepeatsNeededUsuallySettleAChange(t *testing.T) {
	random := rand.New(rand.NewPCG(2026, 2))
	// These are 10% apart, and each side's logarithms have a deviation of 0.1.
	needed := only(t, Judge(steps(1, 90.48, 100, 110.52), steps(1, 99.53, 110, 121.57), usual)).RepeatsNeeded
	const trials = 200
	settled := 0
	for range trials {
		after := figurestest.Night(random, 1, 1, needed, 0.1)
		figurestest.Slow(after, 1, 1.1)
		if Judge(figurestest.Night(random, 0, 1, needed, 0.1), after, usual).Red() {
			settled++
		}
	}
	if settled < trials*7/10 || settled > trials*9/10 {
		t.Errorf("%d repeats settled %d of %d; want about 4 in 5", needed, settled, trials)
	}
}
