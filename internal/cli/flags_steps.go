package cli

import (
	"slices"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
)

// stepFlags say how steps are taken.
var stepFlags = []flag{
	{"dtype", "fp8", "dispatch payload: " + spell(device.DTypeNames), many,
		into(dtype, func(c *config.Case) *device.DType { return &c.DType })},
	{"protocol", "ll", "ll: a row travels once for each pick; ht: once for each rank that it goes to", many,
		into(oneOf(string(engine.LL), string(engine.HT)), func(c *config.Case) *string { return &c.Protocol })},
	{"mask", "", "ranks to leave out of dispatch and combine, such as 1,3", one,
		into(rankSet, func(c *config.Case) *[]int { return &c.Mask })},
	{"warmup", "10", upTo("steps, or control rounds, before the measurement", config.MaxSteps), one,
		into(whole(0, config.MaxSteps), func(c *config.Case) *int { return &c.Warmup })},
	{"iters", "100", upTo("steps measured", config.MaxSteps), one,
		into(whole(1, config.MaxSteps), func(c *config.Case) *int { return &c.Iters })},
	{"repeat", "1", upTo("measurements of each case, a record each", config.MaxRepeat), one,
		into(whole(1, config.MaxRepeat), func(c *config.Case) *int { return &c.Repeat })},
	{"sync", config.SyncNone, "none: steps run back to back; barrier: ranks line up, untimed, before each", one,
		into(oneOf(config.SyncNone, config.SyncBarrier), func(c *config.Case) *string { return &c.Sync })},
	{"verify", config.VerifyEnds, "which steps are checked: ends, each or off", one,
		into(oneOf(config.VerifyEnds, config.VerifyEach, config.VerifyOff), func(c *config.Case) *string { return &c.Verify })},
	{"cache", config.CacheWarm, "warm, or cold to evict the last-level cache, untimed, before each step", one,
		into(oneOf(config.CacheWarm, config.CacheCold), func(c *config.Case) *string { return &c.Cache })},
	{"graph", "", "replay steps from a CUDA graph", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.Graph })},
	{"no-diagnosis", "", "take no extra steps to split a step's time and to name a straggler", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.NoDiagnosis })},
	{"seed", "1", "the same seed gives the same data on any device and transport", one,
		into(seed, func(c *config.Case) *uint64 { return &c.Seed })},
}

// rankSet sorts the ranks, and keeps one of each.
func rankSet(value string) ([]int, error) {
	ranks, err := listOf(whole(0, config.MaxRanks-1))(value)
	slices.Sort(ranks)
	return slices.Compact(ranks), err
}
