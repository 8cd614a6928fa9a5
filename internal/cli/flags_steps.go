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
	{"protocol", "ll", "ll (low latency) sends a token once per expert; ht (high throughput) once per destination rank", many,
		into(oneOf(string(engine.LL), string(engine.HT)), func(c *config.Case) *string { return &c.Protocol })},
	{"mask", "", "ranks to leave out of dispatch and combine, such as 1,3", one,
		into(rankSet, func(c *config.Case) *[]int { return &c.Mask })},
	{"warmup", "10", upTo("untimed steps, or control rounds, before the measurement", config.MaxSteps), one,
		into(whole(0, config.MaxSteps), func(c *config.Case) *int { return &c.Warmup })},
	{"iters", "100", upTo("timed steps", config.MaxSteps), one,
		into(whole(1, config.MaxSteps), func(c *config.Case) *int { return &c.Iters })},
	{"repeat", "1", upTo("measurements of each case, each in new processes and with its own record", config.MaxRepeat), one,
		into(whole(1, config.MaxRepeat), func(c *config.Case) *int { return &c.Repeat })},
	{"sync", config.SyncNone, "none: steps run back to back; barrier: an untimed barrier precedes each step", one,
		into(oneOf(config.SyncNone, config.SyncBarrier), func(c *config.Case) *string { return &c.Sync })},
	{"verify", config.VerifyEnds, "which steps to verify: ends (the first and last), each or off", one,
		into(oneOf(config.VerifyEnds, config.VerifyEach, config.VerifyOff), func(c *config.Case) *string { return &c.Verify })},
	{"cache", config.CacheWarm, "warm, or cold to evict the last-level cache, untimed, before each step", one,
		into(oneOf(config.CacheWarm, config.CacheCold), func(c *config.Case) *string { return &c.Cache })},
	{"graph", "", "replay steps from a CUDA graph", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.Graph })},
	{"no-diagnosis", "", "skip the extra steps that break down a step's time and find stragglers", none,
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
