package pairs

import (
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/internal/inject"
	"epbench/internal/quantile"
	"epbench/internal/threads"
	"epbench/internal/transport"
)

// firstStep is one that dispatch, combine and the bare transfer never reach, since
// these rounds borrow their lane.
const firstStep = 1 << 38

// A PingPong passes messages between this rank and one peer at a time. Each end
// sends from the buffer that it receives into, as NetPIPE does, so a message is
// never already in its reader's cache. Both ends make the same calls, and no
// more than two messages go one way without a reply.
type PingPong struct {
	fabric *transport.Fabric
	rank   int
	window transport.Window
	steps  []uint64 // by peer

	peer    int
	round   transport.Round
	send    [1]transport.Send
	receive [1]transport.Receive
	// meetsBetweenTurns keeps one end's messages out of the other's timing. Where a CPU receives them, it
	// may otherwise receive the next window before it sees the reply that precedes it.
	meetsBetweenTurns bool
	// fault is planted inside the clock, as each message of this rank's is timed.
	fault *inject.Injector
}

// NewPingPong allocates a buffer for the largest message. It comes before the fabric connects.
func NewPingPong(group transport.Group, fabric *transport.Fabric, largest int64) (*PingPong, error) {
	window, _, err := fabric.Alloc(largest, fabric.SharedPlacement())
	return &PingPong{
		fabric: fabric, rank: group.Rank(), window: window, fault: &inject.Injector{},
		steps: slices.Repeat([]uint64{firstStep}, group.Size()),
		round: transport.Round{Lane: transport.CombineLane},
	}, err
}

// Meet returns once the peer is done with its last partner, or with its buffer.
func (c *PingPong) Meet(peer int) error {
	c.peer = peer
	return c.exchange(c.send[:], c.receive[:], 0)
}

// ends gives the two ranks in the order in which they take turns.
func (c *PingPong) ends() [2]int { return [2]int{min(c.rank, c.peer), max(c.rank, c.peer)} }

func (c *PingPong) other(end int) int { return c.rank + c.peer - end }

func (c *PingPong) pass(from int, size int64) error {
	if from == c.rank {
		return c.exchange(c.send[:], nil, size)
	}
	return c.exchange(nil, c.receive[:], size)
}

func (c *PingPong) exchange(sends []transport.Send, receives []transport.Receive, size int64) error {
	span := transport.Span{Window: c.window, Size: size}
	c.send[0] = transport.Send{Peer: c.peer, From: span, To: span}
	c.receive[0] = transport.Receive{Peer: c.peer, Into: span}
	c.steps[c.peer]++
	c.round.Step = c.steps[c.peer]
	c.round.Sends = sends
	c.round.Receives = receives
	return c.fabric.Exchange(&c.round)
}

// trip sends a message and its reply. The sender keeps the time, unless the
// sample is a warm-up, numbered below 0.
func (c *PingPong) trip(from int, size, replySize int64, sample int, times []time.Duration) error {
	var start time.Duration
	if from == c.rank {
		start = clock.Now()
		if size > 0 && sample >= 0 {
			c.fault.BeginStep(sample)
		}
	}
	if err := c.pass(from, size); err != nil {
		return err
	}
	err := c.pass(c.other(from), replySize)
	if from == c.rank && sample >= 0 {
		times[sample] = clock.Now() - start
	}
	return err
}

// roundTrips times messages that come straight back. Both ends call between after
// each sample, outside their clocks.
func (c *PingPong) roundTrips(size int64, warmup int, times []time.Duration, between func() error) error {
	for _, from := range c.ends() {
		for sample := -warmup; sample < len(times); sample++ {
			if err := c.trip(from, size, size, sample, times); err != nil {
				return err
			}
			if err := between(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Deliveries times messages until a bare signal says that they have arrived.
// The ends take turns, so that whatever disturbs one disturbs the other. It
// also returns how long this rank was typically kept off its core at a stretch.
func (c *PingPong) Deliveries(size int64, warmup int, times []time.Duration, between func() error) (stall time.Duration, err error) {
	queue, stalls := host.WatchRunQueue(), make([]time.Duration, len(times))
	defer queue.Close()
	var gaps gapWatch
	c.fabric.Observer = &gaps
	defer func() { c.fabric.Observer = nil }()
	for sample := -warmup; sample < len(times); sample++ {
		gaps.longest = 0
		for _, from := range c.ends() {
			if c.meetsBetweenTurns {
				if err := c.Meet(c.peer); err != nil {
					return 0, err
				}
			}
			if err := c.trip(from, size, 0, sample, times); err != nil {
				return 0, err
			}
		}
		stalls[max(sample, 0)] = gaps.longest
		if err := between(); err != nil {
			return 0, err
		}
	}
	// A long gap may also be a poll that did the copying.
	return min(quantile.Median(stalls), queue.Lost()/time.Duration(len(times))), nil
}

// A gapWatch finds the longest time from one poll to the next.
type gapWatch struct{ last, longest time.Duration }

func (g *gapWatch) Starting(*transport.Round) { g.last = clock.Now() }

func (g *gapWatch) Polled(*transport.Round, bool) {
	now := clock.Now()
	g.longest = max(g.longest, now-g.last)
	g.last = now
}

// KeepAlive returns a function to call between samples. It shows progress only now and
// then, because where the task is the rank that takes as long as a small message, and
// the peer's clock may be running.
func KeepAlive(group transport.Group) func() error {
	var yielder threads.Yielder
	last := clock.Now()
	return func() error {
		yielder.YieldIfDue()
		if now := clock.Now(); now-last > config.MinTimeout/4 {
			last = now
			return group.Working()
		}
		return nil
	}
}
