package engine

import (
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/transport"
)

// A Span is when one half of a step ran, and when in that time the rank waited for its peers.
// All four are zero for a half that was not taken, and the last two if the rank never waited.
type Span struct{ Start, End, WaitStart, WaitEnd time.Duration }

// StepSpans are the halves of one step.
type StepSpans struct{ Dispatch, Combine Span }

// A Recorder follows one rank's timed steps in a HostLoop, and must also be its fabric's Observer.
// It allocates nothing.
//
// A stall lengthens every rank's step, so the steps' times cannot say who caused it. But a rank that
// waits keeps polling, while the one that holds it up does not, whether it is late, stuck in a kernel
// or frozen in the middle of a wait. So the Recorder keeps the longest time between two polls.
type Recorder struct {
	// Pauses are, by timed step, the longest time in which the rank did not poll.
	Pauses []time.Duration
	// Spans are by timed step, and nil unless they were asked for. They count from the first batch's opening barrier.
	Spans []StepSpans
	// Excused, unless nil, gives the time since its last call that is not to count as a pause.
	Excused func() time.Duration

	// spinPolls is how many polls of a round come before the fabric starts to yield.
	spinPolls, polls  int
	lastPoll, longest time.Duration
	origin, lastAsked time.Duration
	// waits has only the waits of the step that is under way.
	waits StepSpans
}

// NewRecorder makes room for the timed steps. Spans cost some more readings of the clock in each.
func NewRecorder(fabric *transport.Fabric, steps int, withSpans bool) *Recorder {
	// Filling the slices takes their page faults now, and not in the timed loop.
	r := &Recorder{Pauses: slices.Repeat([]time.Duration{0}, steps), spinPolls: fabric.SpinPolls()}
	if withSpans {
		r.Spans = slices.Repeat([]StepSpans{{}}, steps)
	}
	return r
}

// Starting implements transport.Observer.
func (r *Recorder) Starting(*transport.Round) { r.polls = 0 }

// Polled implements transport.Observer.
func (r *Recorder) Polled(round *transport.Round, done bool) {
	// A reading of the clock takes longer than a poll of shared memory, but far less than a yield.
	const pollsPerReading = 32
	r.polls++
	if r.Spans != nil {
		r.noteWait(round.Lane, done)
	}
	if !done && (r.polls > r.spinPolls || r.polls%pollsPerReading == 0) {
		r.notePoll(clock.Now())
	}
}

func (r *Recorder) notePoll(now time.Duration) {
	// Asking this often keeps the excuses for earlier, short pauses from adding up against a long one.
	const askEvery = time.Millisecond
	pause := now - r.lastPoll
	if r.Excused != nil && now-r.lastAsked >= askEvery {
		pause -= r.Excused()
		r.lastAsked = now
	}
	r.longest = max(r.longest, pause)
	r.lastPoll = now
}

// noteWait starts a wait at the first poll that finds the round unfinished.
func (r *Recorder) noteWait(lane transport.Lane, done bool) {
	wait := &r.waits.Dispatch
	if lane == transport.CombineLane {
		wait = &r.waits.Combine
	}
	switch {
	case lane == transport.BarrierLane:
	case !done && wait.WaitStart == 0:
		wait.WaitStart = clock.Now() - r.origin
	case done && wait.WaitStart != 0:
		wait.WaitEnd = clock.Now() - r.origin
	}
}

// skipUntimedWork forgets the time since the last poll. The recorder may be nil.
func (r *Recorder) skipUntimedWork() {
	if r != nil {
		r.lastPoll = clock.Now()
		r.longest = 0
	}
}

// beginBatch follows a batch's opening barrier. The recorder may be nil.
func (r *Recorder) beginBatch() {
	if r == nil {
		return
	}
	r.waits = StepSpans{}
	if r.origin == 0 {
		r.origin = clock.Now()
	}
}

// endStep charges a step with any pause since the step before, since peers that
// had gone on to this one had to wait for that too.
func (r *Recorder) endStep(steps *Steps, step int, start, middle, end time.Duration) {
	r.notePoll(end)
	if step >= 0 {
		r.Pauses[step] = max(r.Pauses[step], r.longest)
	}
	r.longest = 0
	if r.Spans == nil {
		return
	}
	if step >= 0 && steps.Dispatch {
		r.Spans[step].Dispatch = r.span(start, middle, r.waits.Dispatch)
	}
	if step >= 0 && steps.Combine {
		r.Spans[step].Combine = r.span(middle, end, r.waits.Combine)
	}
	r.waits = StepSpans{}
}

func (r *Recorder) span(start, end time.Duration, wait Span) Span {
	return Span{start - r.origin, end - r.origin, wait.WaitStart, wait.WaitEnd}
}
