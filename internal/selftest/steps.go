package selftest

import (
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
)

const oddHidden = "odd-hidden"

// edges are the shapes that break exchanges.
var edges = []struct {
	name, about string
	shape       func(c *config.Case, ranks int)
}{
	{"one-token", "the job has one token, with a hidden size of 1", func(c *config.Case, ranks int) {
		c.TokensByRank, c.Hidden = make([]int, ranks), 1
		owner := 0
		if c.Inject != nil {
			owner = min(c.Inject[0].Rank, ranks-1) // where a planted fault can find the token
		}
		c.TokensByRank[owner] = 1
	}},
	{"uneven-tokens", "ranks have different numbers of tokens, and some have none", func(c *config.Case, ranks int) {
		for rank := range ranks {
			c.TokensByRank = append(c.TokensByRank, []int{33, 0, 1, 7}[rank%4])
		}
	}},
	{"uneven-experts", "the experts do not divide evenly among the ranks", func(c *config.Case, ranks int) {
		c.Experts = 4*ranks + 1
	}},
	{"one-expert", "every token goes to one expert, and the other ranks have none", func(c *config.Case, _ int) {
		c.Experts, c.TopK = 1, 1
	}},
	{oddHidden, "a hidden size of 4099 is a multiple of neither the scale group nor the vector width", func(c *config.Case, _ int) {
		c.Tokens, c.Hidden = 5, 4099
	}},
	{"wide-topk", "top-k is 33, which is more than a warp", func(c *config.Case, _ int) {
		c.Tokens, c.TopK, c.ExpertsPerRank = 4, 33, 33
	}},
	{"dropped-picks", "most expert ids are -1, and some tokens have no expert at all", func(c *config.Case, _ int) {
		c.Drop = 0.7
	}},
}

// edgeChecks takes each edge shape through the same runs.
func edgeChecks(runs ...run) (checks []Check) {
	for _, edge := range edges {
		c := check(edge.name, edge.about)
		for _, r := range runs {
			r.literal = edge.name == oddHidden
			c.runs = append(c.runs, r.with(edge.shape))
		}
		checks = append(checks, c)
	}
	return checks
}

func underHT(c *config.Case, _ int) { c.Protocol = string(engine.HT) }

func as(dtype device.DType) func(*config.Case, int) {
	return func(c *config.Case, _ int) { c.DType = dtype }
}

var (
	dispatching = inMode(config.ModeDispatch)
	combining   = inMode(config.ModeCombine)
	stepping    = inMode(config.ModeE2E)
)

var dispatch = group{"dispatch", true, slices.Concat([]Check{
	check("fp8", "each expert gets its rows, quantised to e4m3", dispatching.with(as(device.FP8))),
	check("fp8-pow2", "the same, with scales that are powers of two", dispatching.with(as(device.FP8Pow2))),
	check("bf16", "each expert gets its rows unchanged", dispatching.with(as(device.BF16))),
	check("ht", "a row travels once to a rank, and reaches each of its experts there", dispatching.with(underHT).literally()),
}, edgeChecks(dispatching))}

var combine = group{"combine", true, slices.Concat([]Check{
	check("ll", "outputs are weighted and summed, in many combines of one dispatch", combining),
	check("ht", "each rank returns one partial sum for a token", combining.with(underHT).literally()),
}, edgeChecks(combining))}

var endToEnd = group{"end-to-end", true, slices.Concat([]Check{
	check("each-step", "20 steps, each with new tokens, poisoned buffers and the stand-in experts", stepping.with(func(c *config.Case, _ int) {
		c.Verify, c.Iters = config.VerifyEach, 20
	})),
	check("no-barriers", "100 steps back to back with one slow rank, whose unread data no peer may overwrite", stepping.with(lagging), stepping.with(lagging).with(underHT)),
	check("full-size", "128 tokens with a hidden size of 7168 at top-8, so that transfers are large", stepping.with(func(c *config.Case, _ int) {
		c.Tokens, c.Hidden, c.TopK, c.ExpertsPerRank = 128, 7168, 8, 8
		c.Verify, c.Warmup, c.Iters = config.VerifyEach, 0, 1
	})),
}, edgeChecks(stepping, stepping.with(underHT)))}

func lagging(c *config.Case, ranks int) {
	c.Iters = 100
	if c.Inject == nil {
		c.Inject = config.Injections{{Kind: config.Delay, Rank: ranks - 1, Delay: 200 * time.Microsecond}}
	}
}
