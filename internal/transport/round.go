package transport

// A Window is a registered region. Its number means the same on every rank.
type Window int32

// SignalWindow is the first window, and holds nothing but signals.
const SignalWindow Window = 0

// A Span is part of a window, in bytes.
type Span struct {
	Window       Window
	Offset, Size int64
}

// Part is size bytes of the span, from offset on.
func (s Span) Part(offset, size int64) Span { return Span{s.Window, s.Offset + offset, size} }

// A Lane is a sequence of rounds whose signals are kept apart from the others'.
type Lane uint8

// The lanes.
const (
	BarrierLane Lane = iota
	DispatchLane
	CombineLane
	lanes
)

// Slots is the number of steps of a lane that can be under way at once. A rank
// that hears from a peer in every step cannot get further ahead than that, as
// the peer's signal for one step also says that it is done with the step before.
const Slots = 2

// Channels is the number of signals that a rank keeps for each peer.
const Channels = int(lanes) * Slots

// A Round is one rank's part in one step of a lane. It holds at most one send
// and one receive for each peer, and every send meets a receive in the peer's
// round of the same lane and step. Traffic that goes one way needs a reply or a
// barrier every Slots steps, or it would overwrite unread data.
type Round struct {
	Lane     Lane
	Step     uint64
	Sends    []Send
	Receives []Receive
	// WriteSize, unless 0, asks a one-sided transport to cut each send into
	// writes of that many bytes.
	WriteSize int64
	// Filled returns the length of a peer's send, which it reads from the bytes that arrived. It is set where sends may
	// be shorter than their To, for transports that would otherwise copy the rest.
	Filled func(peer int, into []byte) int64

	epoch uint64
}

// A Send writes From, which may be empty, at the start of the peer's To, and
// then signals the peer. Only in DispatchLane may From be shorter than To, and
// the rest of To is then left unspecified.
type Send struct {
	Peer     int
	From, To Span
}

// A Receive awaits a peer's signal. Into equals the peer's To.
type Receive struct {
	Peer    int
	Into    Span
	Arrived bool
}

// Channel says which of a peer's signals the round uses.
func (r *Round) Channel() int { return int(r.Lane)*Slots + int(r.Step%Slots) }

// Stamp is the value of the round's signals. It is never 0, and no other step
// or connection has the same, so an old signal cannot pass for a new one.
func (r *Round) Stamp() uint64 { return r.epoch<<stepBits | r.Step }

// Outdates says that a stamp comes from an earlier connection than the round's.
func (r *Round) Outdates(stamp uint64) bool { return stamp>>stepBits < r.epoch }

const stepBits = 40

// awaited is the first peer not yet heard from, or -1.
func (r *Round) awaited() int {
	for i := range r.Receives {
		if !r.Receives[i].Arrived {
			return r.Receives[i].Peer
		}
	}
	return -1
}
