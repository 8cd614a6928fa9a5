package compare

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/internal/testenv"
)

func isSlower(result *Result, tokens int) bool {
	return slices.ContainsFunc(result.Cases, func(c *Case) bool { return c.Config.Tokens == tokens && c.Verdict == Slower })
}

func TestRatesOfFalseAlarmsAndOfCatches(t *testing.T) {
	testenv.Slow(t)
	const nights, cases, repeats, noise = 100, 100, 6, 0.03
	random := rand.New(rand.NewPCG(2026, 1))
	var alarms, caught int
	for night := range nights {
		before, after := figurestest.Night(random, 0, cases, repeats, noise), figurestest.Night(random, 1, cases, repeats, noise)
		if Judge(before, after, usual).AnyFails() {
			alarms++
		}
		tokens := 1 + night
		figurestest.Slow(after, tokens, 1.2)
		if isSlower(Judge(before, after, usual), tokens) {
			caught++
		}
	}
	t.Logf("of %d nights, %d were false alarms, and %d caught the slower case", nights, alarms, caught)
	if alarms > nights/20 || caught < nights*19/20 {
		t.Error("at most 1 in 20 may be a false alarm, and 19 in 20 must catch it")
	}
}

// A cluster has 100 cases with 10% of noise. Its nights drift by case, and as a whole.
type cluster struct {
	random                *rand.Rand
	ownDrift, sharedDrift float64
}

const simulatedCases, simulatedRepeats = 100, 6

// night gives what measures one of its cases. The case with 1 token takes longer by a factor.
func (c cluster) night(number int, factor float64) func(tokens int, r Round) records {
	shared := c.sharedDrift * c.random.NormFloat64()
	levels := map[int]float64{}
	for tokens := 1; tokens <= simulatedCases; tokens++ {
		levels[tokens] = 100 * math.Exp(shared+c.ownDrift*c.random.NormFloat64())
	}
	levels[1] *= factor
	return func(tokens int, round Round) (taken records) {
		for repeat := round.From; repeat < round.To; repeat++ {
			r := figurestest.Step(tokens, levels[tokens]*math.Exp(0.1*c.random.NormFloat64()))
			r.Run, r.Case, r.Time = fmt.Sprint(number), fmt.Sprint(tokens), figurestest.Start.AddDate(0, 0, number)
			r.Repeat, r.RiskShare = repeat, round.RiskShare
			taken = append(taken, r)
		}
		return taken
	}
}

func firstRound(measure func(int, Round) records) (taken records) {
	for tokens := 1; tokens <= simulatedCases; tokens++ {
		taken = append(taken, measure(tokens, Round{To: simulatedRepeats})...)
	}
	return taken
}

// gate runs a night as sweep --baseline does, against a fresh baseline of five nights.
func (c cluster) gate(factor float64) *Result {
	var before records
	for night := range 5 {
		before = append(before, firstRound(c.night(night, 1))...)
	}
	planned := map[string]int{}
	for tokens := 1; tokens <= simulatedCases; tokens++ {
		planned[fmt.Sprint(tokens)] = simulatedRepeats
	}
	measure := c.night(5, factor)
	result := Judge(before, firstRound(measure), usual)
	for rounds := result.NextRounds(planned, DefaultMaxRepeat); len(rounds) > 0; rounds = result.NextRounds(planned, DefaultMaxRepeat) {
		for _, c := range result.Cases {
			if more := measure(c.Config.Tokens, rounds[c.After[0].Case]); more != nil {
				judgeAgain(result, c, more)
			}
		}
	}
	return result
}

// judgeAgain comes to what Judge would with more records of one case, in a hundredth of the time.
func judgeAgain(result *Result, c *Case, more records) {
	result.New = append(result.New, more...)
	c.After = append(c.After, more...)
	c.gather(result.Metric)
	c.Parts[0].noise = c.noise
	result.judgeCase(c)
}

var gateNights = flag.Int("nights", 40, "how many nights the gate's simulation has of each kind")

// One case of each night is 20% slower. A false alarm is a verdict of slower on any of the other 99.
func TestTheGateSettlesItself(t *testing.T) {
	testenv.Slow(t)
	for name, c := range map[string]cluster{"no drift": {}, "cases drift": {ownDrift: 0.03}, "nights drift": {sharedDrift: 0.03}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.random = rand.New(rand.NewPCG(2026, 3))
			var alarms, caught, launches float64
			nights := float64(*gateNights)
			for night := range *gateNights {
				result := c.gate(1.2)
				if night == 0 && Judge(result.Old, result.New, usual).Summary() != result.Summary() {
					t.Fatal("a later comparison does not agree with the gate")
				}
				slower := result.Count(Slower)
				if isSlower(result, 1) {
					caught++
					slower--
				}
				alarms += float64(min(slower, 1))
				launches += float64(len(result.New)) / (simulatedCases * simulatedRepeats)
			}
			t.Logf("false alarms %.1f%%, caught %.1f%%, launches %.2f times", 100*alarms/nights, 100*caught/nights, launches/nights)
			if alarms > nights/20 {
				t.Error("at most 1 night in 20 may be a false alarm")
			}
			if c.ownDrift+c.sharedDrift == 0 && (caught < 0.9*nights || launches > 1.5*nights) {
				t.Error("9 nights in 10 must catch it, in at most 1.5 times the launches")
			}
		})
	}
}

func TestTheRepeatsNeededUsuallySettleAChange(t *testing.T) {
	random := rand.New(rand.NewPCG(2026, 2))
	// These are 15% apart, and each side's logarithms have a deviation of 0.1.
	needed := only(t, Judge(steps(1, 90.48, 100, 110.52), steps(1, 104.05, 115, 127.1), usual)).RepeatsNeeded
	const trials = 200
	settled := 0
	for range trials {
		after := figurestest.Night(random, 1, 1, needed, 0.1)
		figurestest.Slow(after, 1, 1.15)
		if Judge(figurestest.Night(random, 0, 1, needed, 0.1), after, usual).AnyFails() {
			settled++
		}
	}
	if settled < trials*7/10 || settled > trials*9/10 {
		t.Errorf("%d repeats settled %d of %d; want about 4 in 5", needed, settled, trials)
	}
}

func TestEqualArmsRarelyHaveAWinner(t *testing.T) {
	testenv.Slow(t)
	// The allowance is two standard errors of a rate of 5% over this many trials.
	const trials, allowance = 2000, 0.01
	random := rand.New(rand.NewPCG(2026, 6))
	noisy := func(n int) (values []float64) {
		for range n {
			values = append(values, 100*math.Exp(0.1*random.NormFloat64()))
		}
		return values
	}
	for _, size := range []struct{ cases, pairs int }{{1, 2}, {1, 3}, {1, 4}, {1, 5}, {1, 6}, {1, 10}, {4, 3}, {4, 6}} {
		var winners float64
		for range trials {
			var all records
			for tokens := range size.cases {
				all = append(all, pairs(tokens, noisy(size.pairs), noisy(size.pairs))...)
			}
			if result := by(t, "env.UCX_TLS", all); result.Count(Slower)+result.Count(Faster) > 0 {
				winners++
			}
		}
		t.Logf("%+v: a winner in %.1f%% of trials", size, 100*winners/trials)
		if winners/trials > risk+allowance {
			t.Errorf("%+v: at most 1 trial in 20 may have a winner", size)
		}
	}
}

func TestALargeChangeIsRarelyTheSame(t *testing.T) {
	testenv.Slow(t)
	const trials, noise = 1000, 0.15
	random := rand.New(rand.NewPCG(2026, 7))
	for _, repeats := range []int{2, 3, 6} {
		same := 0
		for range trials {
			after := figurestest.Night(random, 1, 1, repeats, noise)
			figurestest.Slow(after, 1, 1+thresholdsRuledOut*DefaultThreshold)
			same += Judge(figurestest.Night(random, 0, 1, repeats, noise), after, usual).Count(Same)
		}
		t.Logf("with %d repeats, %d of %d were the same", repeats, same, trials)
		if same > trials/40 {
			t.Error("a 95% interval may fall short of the change at most 1 time in 40")
		}
	}
}
