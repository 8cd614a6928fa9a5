// Package config is what a user asks to have measured, and the limits on that.
package config

import (
	"time"

	"epbench/internal/device"
	"epbench/internal/workload"
)

// The limits. Tokens times top-k stays within an int32.
const (
	MaxRanks      = 1 << 16
	MaxProcesses  = 1 << 12
	MaxTokens     = 1 << 22
	MaxHidden     = 1 << 20
	MaxTopK       = 256
	MaxExperts    = 1 << 20
	MaxSteps      = 10_000_000
	MaxRepeat     = 10_000
	MaxCases      = 10_000
	MaxMessage    = 256 << 20
	MaxWindow     = 256 // the depth of a queue pair
	MaxQueuePairs = 64
	MinTimeout    = 10 * time.Millisecond
	MaxDuration   = 24 * time.Hour
)

// Values of the flags that choose among words.
const (
	Auto = "auto"

	ModeDispatch = "dispatch"
	ModeCombine  = "combine"
	ModeE2E      = "e2e"
	ModeControl  = "control"
	ModeRing     = "ring"
	ModePairs    = "pairs"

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
	Mode   string
	Engine string // empty for the default
	// Adapter is the text of the file that --engine=file:PATH names.
	Adapter Source
	// Python is the interpreter, and EngineOptions are the values of --engine-option.
	Python        string
	EngineOptions map[string]string

	Tokens           int
	TokensByRank     []int // wins over Tokens
	Hidden, TopK     int
	ExpertsPerRank   int
	Experts          int    // wins over ExpertsPerRank, unless 0
	Model            string // a preset, a file, or empty
	Routing          workload.Rule
	Drop             float64
	ExpertMap        string // a name, a file, or empty for the default
	RedundantExperts int
	DType            device.DType
	Protocol         string
	Seed             uint64
	Defaulted        Defaulted
	Mask             []int // sorted ranks

	Warmup, Iters, Repeat int
	Sync, Verify, Cache   string
	NoDiagnosis, Graph    bool

	NumProcesses      int // 0 for the default
	Device, Transport string
	NVLinkBackend     string // empty to leave it to Transport
	Fabric, Require   string
	NIXLBackend       string
	RowsPerWrite      int
	QueuePairs        int // on each path of verbs; 0 to take it from the port
	UseEtcd           bool
	DiscoverNICs      bool
	NICs              []string

	Test   string // for ModeControl
	Rounds int
	Plan   Phases // for ModeElastic

	Sizes  []int64 // of the messages that time a path
	Hops   int     // of the longest path that ModeRing tries; 0 for all
	Window int     // messages in flight in ModePairs; 0 is as 1

	Timeout time.Duration
	Inject  Injections
	Dump    string
	// TimelineSteps is how many steps, of all ranks together, a measurement may give --timeline. It is 0 without that flag.
	TimelineSteps int

	MaxP99       time.Duration // 0 for no limit
	MinBandwidth Bandwidth
	FailOn       []string

	Env Env

	// Flags ask for this case alone, as "--name=value". Defaults are left out.
	Flags []string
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
