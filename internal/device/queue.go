package device

import "time"

// A Queuer is a Device that can take whole steps with no help from the host.
type Queuer interface {
	OpenQueue(*QueueSetup) (Queue, error)
}

// A Queue runs groups of steps that were submitted ahead, and times them on the device.
//
// In each Phase of a step the device synchronises with its peers. With mapped peers it does so itself,
// through flags. For the others it rings a doorbell, and waits until the host opens a gate. All ranks
// submit the same groups, though only some may be Held. From Submit until a Poll finds the queue idle, the
// host must make no call that waits for the device.
type Queue interface {
	// SetPeers describes every rank, this one included, for the groups that follow.
	SetPeers([]QueuePeer) error
	Submit(StepGroup) error

	// Rung says whether the device has rung for a phase of the group's step. It only reads memory.
	Rung(step int, phase Phase) bool
	OpenGate(step int, phase Phase)
	// Rows are by rank, for unmapped ones. Sent is set when a dispatch rings, and received when a combine does.
	Rows() (sent, received []uint32)
	// Poll never waits. It fails if the device has, or has given up a wait.
	Poll() (QueueStatus, error)

	// Results follows a group that has ended. The slice lasts until the next call.
	Results() ([]StepResult, error)
	// Close ends any wait on the device, and frees the queue.
	Close() error
}

// GroupSteps is the most steps in a group. A launch blocks once about a thousand are
// queued, and a host that is blocked could not open a gate.
const GroupSteps = 32

// FlagStride gives each peer's flag a line of its own.
const FlagStride = 128

// A QueueSetup is what stays the same from step to step.
type QueueSetup struct {
	// Their Rows give only the number of picks. Reduce has the Weights of all routings, one after another.
	Scatter Scatter
	Reduce  Reduce
	// Picks are by routing. Each is an expert or -1, and Owner is each expert's rank.
	Picks       [][]int32
	Owner       []int32
	Rank, Ranks int
	// Flags has a zeroed line for each rank, which that rank can map.
	Flags Ptr
	// Shifts is the number of row offsets that a mapped peer's replies cycle through.
	Shifts int
	// Relayed says that some peers are not mapped, and NICWrites that theirs land in GPU memory.
	Relayed, NICWrites bool
	// Graph has groups replayed from a graph.
	Graph bool
	// WaitTimeout bounds each wait on the device.
	WaitTimeout time.Duration
}

// A QueuePeer is where a rank's rows and counts go to and come from. The arrays are by slot.
type QueuePeer struct {
	// Target is the slab that this rank fills for the peer, and Arrivals the one that the peer fills here.
	Target, Arrivals [2]Ptr
	// Source is where the peer's replies are read.
	Source [2]Ptr
	// Flag is this rank's line on the peer. It is 0 unless they synchronise through flags.
	Flag Ptr
	// Head is the bytes before a Target's rows, and Room the most rows that may arrive.
	Head, Room            int64
	FirstExpert, Experts  int
	Mapped                bool
	InDispatch, InCombine bool
}

// A StepGroup is steps that are submitted together.
type StepGroup struct {
	StepKind
	// Routing is that of the first step. Only a step that dispatches moves on to the next.
	Routing int
	// FirstDispatch and FirstCombine number the first step's halves, and so choose slots and stamps.
	FirstDispatch, FirstCombine uint64
}

// A StepKind is all that decides which kernels a group has.
type StepKind struct {
	Count             int
	Dispatch, Combine bool
	// LineUp puts an untimed barrier before each step, and ColdCache also evicts the cache there.
	LineUp, ColdCache bool
	// Held has each step wait for the host once its clock has started.
	Held bool
}

// A Phase is a point at which a step may wait. They come in this order.
type Phase uint32

const (
	// OpeningPhase is a barrier before step 0. It always rings, so no step starts before all are queued.
	OpeningPhase Phase = iota
	// EvictionPhase is the barrier before an eviction of the cache.
	EvictionPhase
	// LineUpPhase is the barrier before a step.
	LineUpPhase
	// HeldPhase always rings, and waits for no peer.
	HeldPhase
	// DispatchPhase follows the stores of the rows.
	DispatchPhase
	// CombinePhase comes before the loads of the outputs.
	CombinePhase
	// Phases is their number.
	Phases
)

// Rings says whether the device waits for the host in this phase, given whether any peer is relayed.
func (p Phase) Rings(relayed bool) bool { return relayed || p == OpeningPhase || p == HeldPhase }

// A QueueStatus is how far a group has come.
type QueueStatus struct {
	Idle bool
	// Finished is a number of steps that have ended. It may lag by some milliseconds.
	Finished int
	// Waiting says that the device has shown, since the last Poll, that it waits for Awaited: a rank, or -1 for the host.
	Waiting bool
	Awaited int
}

// A StepResult is what the device measured. Rows counts those that a dispatch received.
// The figures of a half that the step lacks mean nothing.
type StepResult struct {
	Dispatch, Combine time.Duration
	Rows              int64
}
