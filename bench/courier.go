package bench

import (
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/internal/transport"
)

// Rounds that borrow a lane start at steps that dispatch and combine never reach.
const (
	firstBareStep    = 1 << 37
	firstCourierStep = 1 << 38
)

// A courier passes messages between this rank and one peer at a time. Each end
// sends from the buffer that it receives into, as NetPIPE does, so a message is
// never already in its reader's cache. Both ends make the same calls, and no
// more than two messages go one way without a reply.
type courier struct {
	fabric *transport.Fabric
	rank   int
	window transport.Window
	steps  []uint64 // by peer

	peer    int
	round   transport.Round
	send    [1]transport.Send
	receive [1]transport.Receive
	// begin is called inside the clock, as each message of this rank's is timed.
	begin func(sample int)
}

// newCourier comes before the fabric connects.
func (w *worker) newCourier(largest int64) (*courier, error) {
	window, _, err := w.fabric.Alloc(largest, w.fabric.SharedPlacement())
	return &courier{
		fabric: w.fabric, rank: w.group.Rank(), window: window, begin: func(int) {},
		steps: slices.Repeat([]uint64{firstCourierStep}, w.group.Size()),
		round: transport.Round{Lane: transport.CombineLane},
	}, err
}

// meet returns once the peer is done with its last partner, or with its buffer.
func (c *courier) meet(peer int) error {
	c.peer = peer
	return c.exchange(c.send[:], c.receive[:], 0)
}

// ends gives the two ranks in the order in which they take turns.
func (c *courier) ends() [2]int { return [2]int{min(c.rank, c.peer), max(c.rank, c.peer)} }

func (c *courier) other(end int) int { return c.rank + c.peer - end }

func (c *courier) pass(from int, size int64) error {
	if from == c.rank {
		return c.exchange(c.send[:], nil, size)
	}
	return c.exchange(nil, c.receive[:], size)
}

func (c *courier) exchange(sends []transport.Send, receives []transport.Receive, size int64) error {
	span := transport.Span{Window: c.window, Size: size}
	c.send[0], c.receive[0] = transport.Send{Peer: c.peer, From: span, To: span}, transport.Receive{Peer: c.peer, Into: span}
	c.steps[c.peer]++
	c.round.Step, c.round.Sends, c.round.Receives = c.steps[c.peer], sends, receives
	return c.fabric.Exchange(&c.round)
}

// trip sends a message and its reply. The sender keeps the time, unless the
// sample is a warm-up, numbered below 0.
func (c *courier) trip(from int, size, replySize int64, sample int, times []time.Duration) error {
	var start time.Duration
	if from == c.rank {
		if start = clock(); size > 0 && sample >= 0 {
			c.begin(sample)
		}
	}
	if err := c.pass(from, size); err != nil {
		return err
	}
	err := c.pass(c.other(from), replySize)
	if from == c.rank && sample >= 0 {
		times[sample] = clock() - start
	}
	return err
}

// An interlude comes after each sample, on both ends and outside their clocks.
type interlude func() error

// roundTrips times messages that come straight back.
func (c *courier) roundTrips(size int64, warmup int, times []time.Duration, between interlude) error {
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

// deliveries times messages until a bare signal says that they have arrived.
// The ends take turns, so that whatever disturbs one disturbs the other. It
// also returns how long this rank was typically kept off its core at a stretch.
func (c *courier) deliveries(size int64, warmup int, times []time.Duration, between interlude) (stall time.Duration, err error) {
	queue, stalls := host.WatchRunQueue(), make([]time.Duration, len(times))
	defer queue.Close()
	var gaps gapWatch
	c.fabric.Observer = &gaps
	defer func() { c.fabric.Observer = nil }()
	for sample := -warmup; sample < len(times); sample++ {
		gaps.longest = 0
		for _, from := range c.ends() {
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
	return min(median(stalls), queue.Lost()/time.Duration(len(times))), nil
}

// A gapWatch finds the longest time from one poll to the next.
type gapWatch struct{ last, longest time.Duration }

func (g *gapWatch) Starting(*transport.Round) { g.last = clock() }

func (g *gapWatch) Polled(*transport.Round, bool) {
	now := clock()
	g.last, g.longest = now, max(g.longest, now-g.last)
}

// keepAlive shows progress only now and then: where the task is the rank, that
// takes as long as a small message, and the peer's clock may be running.
func (w *worker) keepAlive() interlude {
	last := clock()
	return func() error {
		w.yieldIfDue()
		if now := clock(); now-last > config.MinTimeout/4 {
			last = now
			return w.group.Working()
		}
		return nil
	}
}
