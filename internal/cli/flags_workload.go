package cli

import (
	"errors"
	"fmt"
	"strings"

	"epbench/internal/config"
	"epbench/internal/workload"
)

// workloadFlags say what is exchanged.
var workloadFlags = []flag{
	{"model", "", "a preset (see epbench models) or a config.json or params.json; explicit flags override it", many,
		into(modelName, func(c *config.Case) *string { return &c.Model })},
	{"tokens", "512", upTo("tokens on each rank", config.MaxTokens), many,
		into(whole(1, config.MaxTokens), func(c *config.Case) *int { return &c.Tokens })},
	{"tokens-by-rank", "", "each rank's token count, such as 0,4,4,4, in place of --tokens", one,
		into(listOf(whole(0, config.MaxTokens)), func(c *config.Case) *[]int { return &c.TokensByRank })},
	{"hidden", "4096", upTo("hidden size: channels per token", config.MaxHidden), many,
		into(whole(1, config.MaxHidden), func(c *config.Case) *int { return &c.Hidden })},
	{"topk", "2", upTo("experts per token", config.MaxTopK), many,
		into(whole(1, config.MaxTopK), func(c *config.Case) *int { return &c.TopK })},
	{"experts-per-rank", "8", "experts on each rank", many,
		into(whole(1, config.MaxExperts), func(c *config.Case) *int { return &c.ExpertsPerRank })},
	{"experts", "", upTo("total number of experts, in place of --experts-per-rank", config.MaxExperts), many,
		into(whole(1, config.MaxExperts), func(c *config.Case) *int { return &c.Experts })},
	{"routing", "uniform", "how tokens pick experts: " + workload.Rules + " (a .npy file of up to 8 GiB, JSON of up to 1 GiB, or CSV of up to 256 MiB)", many,
		into(workload.ParseRule, func(c *config.Case) *workload.Rule { return &c.Routing })},
	{"drop", "0", "fraction of top-k picks that go to no expert, from 0 to 1; a model with zero-computation experts sets its own", one,
		into(share, func(c *config.Case) *float64 { return &c.Drop })},
	{"expert-map", workload.Contiguous, "which expert each slot holds: contiguous, balanced, balanced:global, " +
		"or SGLang's or vllm-ascend's map (JSON of up to 256 MiB)", many,
		into(mapName, func(c *config.Case) *string { return &c.ExpertMap })},
	{"redundant-experts", "0", "extra slots that hold copies of experts; a map file sets its own", many,
		into(whole(0, config.MaxExperts), func(c *config.Case) *int { return &c.RedundantExperts })},
}

// conflictingFlags are pairs of flags that set the same thing.
var conflictingFlags = [][2]string{
	{"tokens", "tokens-by-rank"}, {"experts-per-rank", "experts"},
	{"use-etcd", "use-tcp-store"}, {"discover-nics", "skip-nic-discovery"}, {"nvlink-backend", "disable-ll-nvlink"},
}

// defaulted says what is left to a model or a trace, once conflicts have been resolved.
func defaulted(settings map[string]setting) config.Defaulted {
	open := func(name string) bool {
		s, stands := settings[name]
		return stands && s.source == fromDefault
	}
	return config.Defaulted{
		Hidden: open("hidden"), TopK: open("topk"), Experts: open("experts-per-rank"),
		Routing: open("routing"), Drop: open("drop"), Redundant: open("redundant-experts"),
	}
}

// mapName takes anything but a known word for a file, which only task 0 need have.
func mapName(value string) (string, error) {
	word, err := oneOf(workload.Contiguous, workload.Balanced, workload.BalancedGlobally)(value)
	switch file := strings.TrimSpace(value); {
	case err == nil:
		return word, nil
	case file == "":
		return "", fmt.Errorf("%w, or a file", err)
	default:
		return file, nil
	}
}

// modelName does not look for a file, which only task 0 need have.
func modelName(value string) (string, error) {
	value = strings.TrimSpace(value)
	if value == "" {
		return "", errors.New("must be a preset or a config.json; epbench models lists the presets")
	}
	return value, nil
}
