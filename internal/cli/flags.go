package cli

import (
	"fmt"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/nixl"
)

// A flag sets part of a case.
type flag struct {
	name, fallback, usage string
	takes                 arity
	set                   func(c *config.Case, value string) error
}

// An arity is how many values a flag takes.
type arity int

const (
	none arity = iota // a switch
	one
	many // a comma list gives a case for each value
)

const (
	timeoutUsage    = "longest wait with no progress: seconds, or a duration such as 500ms"
	timeoutFallback = "60"
)

// into makes a flag's setter from a parser and the field that it fills.
func into[T any](parse func(string) (T, error), field func(*config.Case) *T) func(*config.Case, string) error {
	return func(c *config.Case, value string) (err error) {
		*field(c), err = parse(value)
		return err
	}
}

// measureFlags are in the order of the help text. Of two lists, the earlier
// one varies more slowly.
var measureFlags = []flag{
	{"mode", config.ModeE2E, "what to time: dispatch, combine, e2e, or the control plane with control", many,
		into(oneOf(config.ModeDispatch, config.ModeCombine, config.ModeE2E, config.ModeControl), func(c *config.Case) *string { return &c.Mode })},
	{"transport", config.Auto, "what carries rows between ranks: " + spell(backends.TransportNames()), many,
		into(oneOf(backends.TransportNames()...), func(c *config.Case) *string { return &c.Transport })},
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
	{"routing", "uniform", "how tokens pick experts: uniform", many,
		into(oneOf("uniform"), func(c *config.Case) *string { return &c.Routing })},
	{"drop", "0", "share of picks that go to no expert, from 0 to 1", one,
		into(share, func(c *config.Case) *float64 { return &c.Drop })},
	{"dtype", "fp8", "dispatch payload: " + spell(device.DTypeNames), many,
		into(dtype, func(c *config.Case) *device.DType { return &c.DType })},
	{"protocol", "ll", "ll: a row travels once for each pick", many,
		into(oneOf("ll"), func(c *config.Case) *string { return &c.Protocol })},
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
	{"seed", "1", "the same seed gives the same data on any device and transport", one,
		into(seed, func(c *config.Case) *uint64 { return &c.Seed })},
	{"num-processes", "", upTo("ranks a task (default: one for each GPU; on the CPU 1 under a launcher, 2 without)", config.MaxProcesses), one,
		into(whole(1, config.MaxProcesses), func(c *config.Case) *int { return &c.NumProcesses })},
	{"device", config.Auto, "where the bytes live: auto, cpu or cuda", one,
		into(oneOf(config.Auto, config.DeviceCPU, config.DeviceCUDA), func(c *config.Case) *string { return &c.Device })},
	{"nvlink-backend", "", "the path inside a node: ipc, nixl, or none to go over the network", one,
		into(oneOf(config.NVLinkIPC, config.NVLinkNIXL, config.NVLinkNone), func(c *config.Case) *string { return &c.NVLinkBackend })},
	{"nixl-backend", config.Auto, "NIXL's plugin: auto, UCX or LIBFABRIC", one,
		into(oneOf(config.Auto, string(nixl.UCX), string(nixl.Libfabric)), func(c *config.Case) *string { return &c.NIXLBackend })},
	{"rows-per-write", "0", "rows in each of NIXL's writes; 0 sends all of a peer's in one", one,
		into(whole(0, config.MaxTokens), func(c *config.Case) *int { return &c.RowsPerWrite })},
	{"use-etcd", "", "pass NIXL's metadata through etcd, at NIXL_ETCD_ENDPOINTS or port 2379 of the first node", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.UseEtcd })},
	{"discover-nics", "", "tell NIXL and NCCL to use the NICs nearest each rank's GPU", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.DiscoverNICs })},
	{"nic", "", "RDMA devices to deal out to each node's ranks in order, such as mlx5_0,mlx5_1", one,
		into(listOf(deviceName), func(c *config.Case) *[]string { return &c.NICs })},
	{"test", config.TestCycle, "for --mode=control: " + spell(controlTests), one,
		into(oneOf(controlTests...), func(c *config.Case) *string { return &c.Test })},
	{"rounds", "5", upTo("for --mode=control: rounds measured", config.MaxSteps), one,
		into(whole(1, config.MaxSteps), func(c *config.Case) *int { return &c.Rounds })},
	{"timeout", timeoutFallback, timeoutUsage, one,
		into(duration(config.MinTimeout), func(c *config.Case) *time.Duration { return &c.Timeout })},
	{"inject", "", "prove an alarm: corrupt:RANK, kill:RANK, hang:RANK or delay:RANK:DURATION", one,
		into(injection, func(c *config.Case) *config.Injection { return &c.Inject })},
	{"dump", "", "write the last checked step's arrays to this folder", one,
		into(verbatim, func(c *config.Case) *string { return &c.Dump })},
}

var controlTests = []string{config.TestInit, config.TestConnect, config.TestDisconnect, config.TestReconnect, config.TestDestroy, config.TestCycle}

// rivals are pairs of flags that set the same thing.
var rivals = [][2]string{{"tokens", "tokens-by-rank"}, {"experts-per-rank", "experts"}}

func upTo(usage string, limit int) string { return fmt.Sprintf("%s; at most %d", usage, limit) }
