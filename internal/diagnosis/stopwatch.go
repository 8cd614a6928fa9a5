package diagnosis

import (
	"time"

	"epbench/internal/clock"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/transport"
)

// The parts of a half.
const (
	onHost = iota
	inKernels
	inTransport
	parts
)

// laps are the times of one half, by part. Lost is how much of each the rank
// spent waiting for its core.
type laps struct{ spent, lost [parts]time.Duration }

// A stopwatch stands between an engine and its device, and observes its fabric.
type stopwatch struct {
	device.Device
	queue *host.RunQueue
	last  time.Duration
	laps

	waits     []time.Duration // by peer; rounds add to it
	lastPoll  time.Duration   // 0 until the round's first
	heard     []bool          // by peer, in this round
	writeSize int64           // of the latest round
}

// time runs one half.
func (s *stopwatch) time(fabric *transport.Fabric, half func() error) (laps, error) {
	s.laps = laps{}
	fabric.Observer = s
	defer func() { fabric.Observer = nil }()
	s.last = clock.Now()
	err := half()
	s.lap(onHost)
	return s.laps, err
}

// lap charges the time since the last one to a part.
func (s *stopwatch) lap(part int) {
	const worthAsking = 50 * time.Microsecond // asking the kernel would distort a shorter one
	now := clock.Now()
	elapsed := now - s.last
	s.spent[part] += elapsed
	if elapsed > worthAsking {
		s.lost[part] += min(s.queue.Lost(), elapsed)
		now = clock.Now()
	}
	s.last = now
}

func (s *stopwatch) leave(err error) error {
	s.lap(inKernels)
	return err
}

func (s *stopwatch) Scatter(k *device.Scatter) error {
	s.lap(onHost)
	return s.leave(s.Device.Scatter(k))
}

func (s *stopwatch) Reduce(k *device.Reduce) error {
	s.lap(onHost)
	return s.leave(s.Device.Reduce(k))
}

func (s *stopwatch) Copy(copies []device.Copy) error {
	s.lap(onHost)
	return s.leave(s.Device.Copy(copies))
}

func (s *stopwatch) Flush() error {
	s.lap(onHost)
	return s.leave(s.Device.Flush())
}

func (s *stopwatch) Sync() error {
	s.lap(onHost)
	return s.leave(s.Device.Sync())
}

func (s *stopwatch) Starting(round *transport.Round) {
	clear(s.heard)
	s.lastPoll = 0
	s.writeSize = round.WriteSize
	s.lap(onHost)
}

// Polled charges the time since the last poll to each peer that was still
// awaited then. Posting is this rank's own work, so the first poll charges nobody.
func (s *stopwatch) Polled(round *transport.Round, done bool) {
	now := clock.Now()
	for i := range round.Receives {
		r := &round.Receives[i]
		if s.lastPoll != 0 && !s.heard[r.Peer] {
			s.waits[r.Peer] += now - s.lastPoll
		}
		s.heard[r.Peer] = r.Arrived
	}
	s.lastPoll = now
	if done {
		s.lap(inTransport)
	}
}
