// Package pairs times the path between every two ranks, one pair at a time. That is
// the pairs mode, and the diagnosis of a step probes its links the same way.
package pairs

import (
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/inject"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/quantile"
	"epbench/internal/threads"
	"epbench/internal/transport"
	"epbench/internal/verify"
	"epbench/report"
)

// Findings are what one rank learns of its paths, and of its peers' paths to it.
type Findings struct {
	Paths []report.Path // by peer, then size; StallMicros is this end's alone
	Wrong []report.Path // that brought wrong data here
}

// A Timer is a rank at work in the pairs mode.
type Timer struct {
	Findings Findings
	Tally    verify.Tally

	assignment *placement.Assignment
	asked      *config.Case
	group      *job.Rank
	device     device.Device
	fault      *inject.Injector
	link       *PingPong

	times     []time.Duration
	size      int64 // of the messages being timed
	messages  int   // checked with this peer at this size
	want, got []byte
}

// BufferSize has room for a window of the largest messages, each in a place of its own.
func BufferSize(asked config.Case, sizes []int64) int64 { return windowOf(asked) * slices.Max(sizes) }

func windowOf(asked config.Case) int64 { return int64(max(asked.Window, 1)) }

// NewTimer allocates a rank's buffer. It comes before the fabric connects.
func NewTimer(a *placement.Assignment, group *job.Rank, dev device.Device, fabric *transport.Fabric, fault *inject.Injector) (*Timer, error) {
	link, err := NewPingPong(group, fabric, BufferSize(a.Asked, a.Resolved.Sizes))
	if err != nil {
		return nil, err
	}
	link.fault = fault
	link.meetsBetweenTurns = a.Asked.Window > 1
	return &Timer{
		assignment: a, asked: &a.Asked, group: group, device: dev, fault: fault, link: link,
		times: make([]time.Duration, a.Asked.Iters),
	}, nil
}

// TimeAllPeers is called by all ranks together.
func (t *Timer) TimeAllPeers() error {
	ranks := t.group.Size()
	shown := 0
	for round, peer := range Partners(t.group.Rank(), ranks) {
		for _, size := range t.assignment.Resolved.Sizes {
			if err := t.timePath(peer, size); err != nil {
				return err
			}
		}
		// The progress bar counts steps, so each round stands for its share of them.
		for ; shown < (t.asked.Warmup+t.asked.Iters)*(round+1)/ranks; shown++ {
			t.group.Stepped()
		}
	}
	return nil
}

func (t *Timer) timePath(peer int, size int64) error {
	defer threads.PauseCollector()()
	t.messages = 0
	t.size = size
	// A window goes as one send, which the transport cuts into a write for each message.
	window := windowOf(*t.asked)
	burst := window * size
	if window > 1 {
		t.link.round.WriteSize = size
	}
	warmup := t.asked.Warmup
	between := KeepAlive(t.group)
	if t.asked.Verify == config.VerifyEach {
		between = func() error { return t.checkBothWays(burst) }
	}
	if err := t.link.Meet(peer); err != nil {
		return err
	}
	if err := t.checkBothWays(burst); err != nil {
		return err
	}

	if err := t.link.roundTrips(0, warmup, t.times, KeepAlive(t.group)); err != nil {
		return err
	}
	usualSignal := quantile.Median(t.times) / 2
	bestSignal := slices.Min(t.times) / 2

	queue := host.WatchRunQueue()
	defer queue.Close()
	if err := t.link.roundTrips(size, warmup, t.times, between); err != nil {
		return err
	}
	const legsASample = 4 // there and back, from each end
	lostALeg := queue.Lost() / time.Duration(legsASample*t.asked.Iters)
	for i := range t.times {
		t.times[i] /= 2
	}
	latency := report.Summarize(t.times, time.Microsecond)

	stall, err := t.link.Deliveries(burst, warmup, t.times, between)
	if err != nil {
		return err
	}
	stall /= time.Duration(window)
	// Small messages are judged by their round trips, so it is those trips' stalls that count.
	if size < report.BulkSize {
		stall = lostALeg
	}
	usual := gigabits(burst, quantile.Median(t.times), usualSignal)
	t.Findings.Paths = append(t.Findings.Paths, report.Path{
		From: t.group.Rank(), To: peer, Hops: max(1, t.assignment.HopsTo(peer)), Device: t.assignment.TransportTo(peer),
		Size: size, Status: report.StatusOK, LatencyMicros: latency, StallMicros: clock.Micros(stall),
		GbitPerSecond: usual, PeakGbitPerSecond: max(usual, gigabits(burst, slices.Min(t.times), bestSignal)),
	})
	return t.checkBothWays(burst)
}

// gigabits is the one-way rate of a message whose trip included a reply with no data.
// The reply's time is taken off, but never more than half of the trip, because the
// message cannot have been quicker than its reply.
func gigabits(size int64, trip, reply time.Duration) float64 {
	return 8 * float64(size) / float64(max(trip-reply, trip/2, 1))
}
