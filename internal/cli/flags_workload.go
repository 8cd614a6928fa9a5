package cli

import (
	"epbench/internal/config"
	"epbench/internal/workload"
)

// workloadFlags say what is exchanged.
var workloadFlags = []flag{
	{"tokens", "512", upTo("tokens on each rank", config.MaxTokens), many,
		into(whole(1, config.MaxTokens), func(c *config.Case) *int { return &c.Tokens })},
	{"tokens-by-rank", "", "each rank's own tokens, such as 0,4,4,4, in place of --tokens", one,
		into(listOf(whole(0, config.MaxTokens)), func(c *config.Case) *[]int { return &c.TokensByRank })},
	{"hidden", "4096", upTo("channels a token", config.MaxHidden), many,
		into(whole(1, config.MaxHidden), func(c *config.Case) *int { return &c.Hidden })},
	{"topk", "2", upTo("distinct experts a token", config.MaxTopK), many,
		into(whole(1, config.MaxTopK), func(c *config.Case) *int { return &c.TopK })},
	{"experts-per-rank", "8", "experts on each rank", many,
		into(whole(1, config.MaxExperts), func(c *config.Case) *int { return &c.ExpertsPerRank })},
	{"experts", "", upTo("experts in all, in place of --experts-per-rank", config.MaxExperts), many,
		into(whole(1, config.MaxExperts), func(c *config.Case) *int { return &c.Experts })},
	{"routing", "uniform", "how tokens pick experts: " + workload.Rules, many,
		into(workload.ParseRule, func(c *config.Case) *workload.Rule { return &c.Routing })},
	{"drop", "0", "share of picks that go to no expert, from 0 to 1", one,
		into(share, func(c *config.Case) *float64 { return &c.Drop })},
}

// rivals are pairs of flags that set the same thing.
var rivals = [][2]string{{"tokens", "tokens-by-rank"}, {"experts-per-rank", "experts"}}
