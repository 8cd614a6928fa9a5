// Package engine is the interface between the harness and an implementation of
// dispatch and combine.
//
// The harness owns everything else: it places the ranks, chooses routings and
// payloads, keeps the deadlines, verifies the data and makes the record. So all
// engines are timed by one method on the same data, and a fault that shows in one
// of them is that engine's.
package engine

import (
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/nixl"
	"epbench/report"
)

// An Engine is one rank's side of an implementation of dispatch and combine.
//
// All ranks make the same calls in the same order: Init, Connect, any number of
// Runs, Disconnect and Destroy. The control mode times those calls and repeats
// them. Close comes once, at the end. After an error the process ends, so an
// engine need not clean up.
type Engine interface {
	// Init allocates and registers the buffers, and Destroy frees them.
	Init() error
	Destroy() error
	Connect() error
	Disconnect() error
	// Barrier returns once every rank that is not masked has called it.
	Barrier() error
	// Run takes a batch of steps and notes their times. The engine owns the inner
	// loop, so that may be Go, a CUDA graph or Python. A barrier comes before the
	// first step and another after the last, both outside the clock.
	Run(Steps, *Times) error
	Close() error
	// Describe says what the engine is and how it keeps time, for the record.
	Describe() report.Engine
	Buffers
}

// Env is what an engine is opened with.
type Env struct {
	// Asked is the case as the user gave it. The shape that it resolved to is in Pool.
	Asked config.Case
	Pool  *Pool
	Group Group
	// NodeOf is each rank's node. GPU is this rank's, and zero on the CPU.
	NodeOf []int
	GPU    device.Info

	// Device and OpenFabric are set for the engines that use epbench's own devices
	// and transports. The engine closes each fabric that it opens.
	Device     device.Device
	OpenFabric func() (*transport.Fabric, error)
	// RowsPerWrite is 0 unless a transport that supports it carries traffic.
	RowsPerWrite int

	// NICs and Etcd are for a library that opens the network itself. They are set where epbench chose the NICs, and
	// under --use-etcd. NodeNICs are those of all the node's ranks.
	NICs, NodeNICs []string
	Etcd           *nixl.Etcd

	// Elastic says that ranks will come and go, so no collective may be used before Admit. Rejoins lists a peer once
	// for each time that it will return after a loss.
	Elastic bool
	Rejoins []int
}

// A Group is a rank's view of its job.
type Group interface {
	transport.Group
	// Loading runs a call that loads a large library, and so may be silent for
	// longer than the timeout.
	Loading(load func() error) error
}

// A Masker is an Engine that can leave ranks out of its steps.
type Masker interface {
	// Mask leaves these ranks out of the steps that follow, and takes all others in.
	// A rank that is itself among them masks everyone.
	Mask(ranks []int) error
	// Masked lists the ranks that the next step will leave out.
	Masked() ([]int, error)
}

// An Elastic is an Engine whose ranks can come and go. Admit replaces Connect, and Dismiss replaces Disconnect.
type Elastic interface {
	// Survive makes steps finish without the peers that the detector reports lost.
	Survive(detector transport.FailureDetector, gracePeriod time.Duration)
	// Admit is called by all living ranks as a phase begins, each with the peers that are new to it.
	Admit(peers []int, phase int) error
	// Dismiss disconnects a peer that was lost, or that is leaving.
	Dismiss(peer int, lost bool) error
	// DieAt has the next step call die when it reaches a point.
	DieAt(point KillPoint, die func())
}

// A KillPoint is a moment in a step. All of them come before a rank's last signal,
// so that no survivor can finish the step without masking that rank.
type KillPoint int

const (
	// BeforeDispatchSignal is when the rank's rows are stored, and not yet announced.
	BeforeDispatchSignal KillPoint = iota
	// AfterDispatchSignal is when they are on their way.
	AfterDispatchSignal
	// BeforeCombineSignal is when the rank has taken its peers' rows, and owes them the outputs.
	BeforeCombineSignal
	// KillPoints is the number of points.
	KillPoints
)

// A Diagnosable is an Engine whose halves can be watched from the host.
type Diagnosable interface {
	Halves
	// Fabric is the one that the latest Init opened.
	Fabric() *transport.Fabric
	// UseDevice has kernels launched through this device, which is or wraps the engine's own.
	UseDevice(device.Device)
}

// A Hooked is an Engine whose library may be able to send a half in one call, and receive it in another.
type Hooked interface {
	HasHooks() bool
	// RunWithHooks is Run for whole steps. It also notes, in sends, the part of each half that was sending.
	RunWithHooks(steps Steps, times, sends *Times) error
}

// A Subprocess is an Engine that does its work in a child of the rank.
type Subprocess interface {
	PID() int
	Provenance() Provenance
}

// Provenance is what only the child process knows about how its figures were measured.
type Provenance struct {
	// Emulated says that a stand-in took the place of a library or a device.
	Emulated bool
	// OverNCCL says that NCCL carries the rows, which may depend on the release of the library.
	OverNCCL  bool `json:"over_nccl"`
	Degraded  []string
	Libraries map[string]report.Library
}
