// Package config is what a user asks to have measured, and the limits on that.
package config

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/workload"
)

// The limits. Tokens times top-k stays within an int32.
const (
	MaxRanks     = 1 << 16
	MaxProcesses = 1 << 12
	MaxTokens    = 1 << 22
	MaxHidden    = 1 << 20
	MaxTopK      = 256
	MaxExperts   = 1 << 20
	MaxSteps     = 10_000_000
	MaxRepeat    = 10_000
	MaxCases     = 10_000
	MinTimeout   = 10 * time.Millisecond
	MaxDuration  = 24 * time.Hour
)

// Values of the flags that choose among words.
const (
	Auto = "auto"

	ModeDispatch = "dispatch"
	ModeCombine  = "combine"
	ModeE2E      = "e2e"
	ModeControl  = "control"

	DeviceCPU  = "cpu"
	DeviceCUDA = "cuda"

	NVLinkIPC  = "ipc"
	NVLinkNIXL = "nixl"
	NVLinkNone = "none"

	TestCycle      = "cycle"
	TestInit       = "init"
	TestConnect    = "connect"
	TestDisconnect = "disconnect"
	TestReconnect  = "reconnect"
	TestDestroy    = "destroy"

	SyncNone    = "none"
	SyncBarrier = "barrier"

	VerifyEnds = "ends"
	VerifyEach = "each"
	VerifyOff  = "off"

	CacheWarm = "warm"
	CacheCold = "cold"
)

// A Case is one combination of the flags' values.
type Case struct {
	Mode string

	Tokens         int
	TokensByRank   []int // wins over Tokens
	Hidden, TopK   int
	ExpertsPerRank int
	Experts        int // wins over ExpertsPerRank, unless 0
	Routing        string
	Drop           float64
	DType          device.DType
	Protocol       string
	Seed           uint64

	Warmup, Iters, Repeat int
	Sync, Verify, Cache   string

	NumProcesses      int // 0 for the default
	Device, Transport string
	NVLinkBackend     string // empty to leave it to Transport
	NIXLBackend       string
	RowsPerWrite      int
	UseEtcd           bool
	DiscoverNICs      bool
	NICs              []string

	Test   string // for ModeControl
	Rounds int

	Timeout time.Duration
	Inject  Injection
	Dump    string
}

// Workload fits the case to a number of ranks, or says why it does not fit.
func (c Case) Workload(ranks int) (workload.Workload, error) {
	shape := workload.Shape{Tokens: c.TokensByRank, Hidden: c.Hidden, TopK: c.TopK, Experts: c.Experts}
	if shape.Tokens == nil {
		shape.Tokens = slices.Repeat([]int{c.Tokens}, ranks)
	}
	if shape.Experts == 0 {
		shape.Experts = c.ExpertsPerRank * ranks
	}
	var err error
	switch {
	case ranks > MaxRanks:
		err = fmt.Errorf("%d ranks are more than the limit of %d", ranks, MaxRanks)
	case len(shape.Tokens) != ranks:
		err = fmt.Errorf("--tokens-by-rank has %d values, but there are %d ranks", len(shape.Tokens), ranks)
	case shape.Experts > MaxExperts:
		err = fmt.Errorf("--experts-per-rank=%d on %d ranks is more than the limit of %d experts", c.ExpertsPerRank, ranks, MaxExperts)
	case shape.TopK > shape.Experts:
		err = fmt.Errorf("--topk=%d is more than the %d experts, and a token's experts are distinct", shape.TopK, shape.Experts)
	case c.Inject.Rank >= ranks:
		err = fmt.Errorf("--inject=%v names rank %d, but the last rank is %d", c.Inject, c.Inject.Rank, ranks-1)
	}
	return workload.Workload{Shape: shape, Seed: c.Seed, Drop: c.Drop}, err
}

// Samples is how many steps, or rounds of the control plane, are measured.
func (c Case) Samples() (count int, flag string) {
	if c.Mode == ModeControl {
		return c.Rounds, "--rounds"
	}
	return c.Iters, "--iters"
}

// LinesUp says whether ranks meet before each step. They must when there is
// untimed work between steps, or waiting for a peer's would be timed.
func (c Case) LinesUp() bool {
	return c.Sync == SyncBarrier || c.Cache == CacheCold || c.Verify == VerifyEach
}

// The kinds of Injection.
const (
	Corrupt = "corrupt"
	Kill    = "kill"
	Hang    = "hang"
	Delay   = "delay"
)

// An Injection is a fault planted in one rank to prove an alarm.
type Injection struct {
	Kind  string // empty for none
	Rank  int
	Delay time.Duration
}

// String spells the injection as --inject does.
func (i Injection) String() string {
	switch i.Kind {
	case "":
		return ""
	case Delay:
		return fmt.Sprintf("%s:%d:%v", i.Kind, i.Rank, i.Delay)
	}
	return fmt.Sprintf("%s:%d", i.Kind, i.Rank)
}
