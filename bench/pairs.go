package bench

import (
	"encoding/json"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/report"
)

// pairFindings are what one rank learns of its paths, and of its peers' paths to it.
type pairFindings struct {
	Paths []report.Path // by peer, then size; StallMicros is this end's alone
	Wrong []report.Path // that brought wrong data here
}

// A pairTimer is a rank at work in the pairs mode.
type pairTimer struct {
	*worker
	*courier
	injector
	found pairFindings

	times     []time.Duration
	messages  int // checked with this peer at this size
	want, got []byte
}

func measurePairs(w *worker) (series, error) {
	if err := w.openFabric(); err != nil {
		return nil, err
	}
	t := &pairTimer{worker: w, injector: newInjector(w.Inject, w.group.Rank()), times: make([]time.Duration, w.Iters)}
	var err error
	if t.courier, err = w.newCourier(slices.Max(w.Sizes)); err != nil {
		return nil, err
	}
	t.begin = t.strike
	f := w.fabric
	if err := inOrder(f.Connect, t.timeAllPeers, f.Barrier, w.meet, f.Disconnect, w.meet, f.Close); err != nil {
		return nil, err
	}
	w.summary.Detail, err = json.Marshal(t.found)
	return nil, err
}

func (t *pairTimer) timeAllPeers() error {
	ranks, shown := t.group.Size(), 0
	for round, peer := range partners(t.group.Rank(), ranks) {
		for _, size := range t.Sizes {
			if err := t.timePath(peer, size); err != nil {
				return err
			}
		}
		// The progress bar counts steps.
		for ; shown < (t.Warmup+t.Iters)*(round+1)/ranks; shown++ {
			t.group.Stepped()
		}
	}
	return nil
}

func (t *pairTimer) timePath(peer int, size int64) error {
	defer pauseCollector()()
	t.messages = 0
	check := func() error { return t.checkBothWays(size) }
	between := t.keepAlive()
	if t.Verify == config.VerifyEach {
		between = check
	}
	if err := inOrder(func() error { return t.courier.meet(peer) }, check); err != nil {
		return err
	}

	if err := t.roundTrips(0, t.Warmup, t.times, t.keepAlive()); err != nil {
		return err
	}
	usualSignal, bestSignal := median(t.times)/2, slices.Min(t.times)/2

	queue := host.WatchRunQueue()
	defer queue.Close()
	if err := t.roundTrips(size, t.Warmup, t.times, between); err != nil {
		return err
	}
	lostALeg := queue.Lost() / time.Duration(4*t.Iters)
	for i := range t.times {
		t.times[i] /= 2
	}
	latency := report.Summarize(t.times, time.Microsecond)

	stall, err := t.deliveries(size, t.Warmup, t.times, between)
	if err != nil {
		return err
	}
	if size < report.BulkSize { // and so judged by the round trips, which no observer may slow
		stall = lostALeg
	}
	// The reply is no part of the way there, which is never the shorter of the two.
	gbit := func(trip, reply time.Duration) float64 {
		return 8 * float64(size) / float64(max(trip-reply, trip/2, 1))
	}
	usual := gbit(median(t.times), usualSignal)
	t.found.Paths = append(t.found.Paths, report.Path{
		From: t.group.Rank(), To: peer, Hops: max(1, t.hopsTo(peer)), Device: t.transportTo(peer), Size: size, Status: report.StatusOK,
		LatencyMicros: latency, GbitPerSecond: usual, PeakGbitPerSecond: max(usual, gbit(slices.Min(t.times), bestSignal)),
		StallMicros: micros(stall),
	})
	return check()
}
