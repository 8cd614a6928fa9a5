package engine

import (
	"slices"
	"time"

	"epbench/internal/inject"
)

// Steps is a batch of steps for an engine to take.
type Steps struct {
	// First is the number of the first step, and Count how many there are. Steps that
	// are numbered below 0 are not measured.
	First, Count int
	// Dispatch and Combine say which halves each step has. A combine answers the latest dispatch.
	Dispatch, Combine bool
	// Routing is the index in the pool of the first dispatch's routing. Each later
	// dispatch takes the next routing, and the first follows the last.
	Routing int
	// LineUp puts an untimed barrier before each step, and ColdCache also evicts the cache there.
	LineUp, ColdCache bool
	// Fault is planted inside the clock, as each step begins. It may be nil.
	Fault *inject.Injector
	// Recorder follows the steps of an engine that has a HostLoop. It may be nil.
	Recorder *Recorder
	// Progress, unless nil, is told outside the clock how many steps have finished: 0
	// after the opening barrier, Count at the end, and in between as often as the engine
	// can. An Elastic engine in an elastic run calls it after every step, and ends the
	// batch when it returns false.
	Progress func(finished int) (more bool)
}

// Times is what a rank's batches have measured.
type Times struct {
	// Dispatch and Combine are by step number.
	Dispatch, Combine []time.Duration
	// FirstDispatch and FirstCombine are the first halves that ran, measured or not.
	FirstDispatch, FirstCombine time.Duration
	// Rows is, by routing, how many rows its latest dispatch gave this rank's experts.
	Rows []int64
}

// NewTimes makes room, so that noting a time allocates nothing.
func NewTimes(steps, routings int) *Times {
	// The slices are filled now, because zeroed ones would take their page faults in the timed loop.
	const unset = -1
	return &Times{
		Dispatch: slices.Repeat([]time.Duration{unset}, steps),
		Combine:  slices.Repeat([]time.Duration{unset}, steps),
		Rows:     make([]int64, routings),
	}
}

// NoteDispatch keeps the time of a step's dispatch.
func (t *Times) NoteDispatch(step int, elapsed time.Duration) {
	if t.FirstDispatch == 0 {
		t.FirstDispatch = elapsed
	}
	if step >= 0 {
		t.Dispatch[step] = elapsed
	}
}

// NoteCombine keeps the time of a step's combine.
func (t *Times) NoteCombine(step int, elapsed time.Duration) {
	if t.FirstCombine == 0 {
		t.FirstCombine = elapsed
	}
	if step >= 0 {
		t.Combine[step] = elapsed
	}
}
