package ringbench

import (
	"runtime"
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/threads"
	"epbench/internal/verbs"
	"epbench/report"
)

const (
	burstSpan = 10 * time.Millisecond
	// stripeUnit is the one that b12x's RoCEnante transport uses.
	stripeUnit = 16
)

// A Group is the job's ranks, as one of them sees it.
type Group interface {
	Rank() int
	Allgather(part []byte) ([][]byte, error)
	Working() error
	Waiting(peer int) error
	Stepped()
}

// Local is what differs from rank to rank.
type Local struct {
	Sysfs    string
	Route    verbs.Route // for its traffic class and service level
	GIDIndex *int
	// Connected is called before the first message.
	Connected func()
	// Delay comes before each message, and Corrupt spoils one payload.
	Delay   time.Duration
	Corrupt bool
}

type meter struct {
	*Layout
	Local
	group Group
	rank  int

	payload, signals *device.Region
	expected         []byte
	ends             []*end
	outcome          Outcome
}

// Measure is a rank's work. It also returns the times of the all-reduce's steps,
// by size, unless that could not run. It leaves its devices for the process's
// end to close.
func (l *Layout) Measure(group Group, local Local) (_ Outcome, allReduce [][]time.Duration, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer threads.PauseCollector()()
	m := &meter{Layout: l, Local: local, group: group, rank: group.Rank(), expected: make([]byte, l.slotSize())}
	m.outcome = Outcome{Figures: map[int][]Figures{}, Failures: map[int]Failure{}, Ports: map[int]Port{}}
	readPorts := m.watchPorts()
	if err := m.connect(); err != nil {
		return m.outcome, nil, err
	}
	for _, e := range m.ends {
		m.outcome.Figures[e.lane] = make([]Figures, len(l.Sizes))
	}
	local.Connected()
	if err := m.eachLaneAlone(); err != nil {
		return m.outcome, nil, err
	}
	if allReduce, err = m.allLanes(); err != nil {
		return m.outcome, nil, err
	}
	readPorts()
	err = m.traceCables()
	return m.outcome, allReduce, err
}

// eachLaneAlone lets the other ranks sleep in a barrier meanwhile.
func (m *meter) eachLaneAlone() error {
	shown := 0
	for i := range m.lanes {
		if _, err := m.syncLanes(); err != nil {
			return err
		}
		if mine := slices.IndexFunc(m.ends, func(e *end) bool { return e.lane == i }); mine >= 0 {
			for size := range m.Sizes {
				if err := m.alone(m.ends[mine], size); err != nil {
					return err
				}
			}
		}
		// The progress bar counts to the number of steps.
		for ; shown < (m.Warmup+m.Iters)*(i+1)/(len(m.lanes)+1); shown++ {
			m.group.Stepped()
		}
	}
	return nil
}

// alone times both directions of a lane, at the size with this index.
func (m *meter) alone(e *end, size int) (err error) {
	ends, figures := []*end{e}, &m.outcome.Figures[e.lane][size]
	r := round{stage: e.lane, size: size}
	for _, sender := range []int{min(m.rank, e.far.Rank), max(m.rank, e.far.Rank)} {
		sends, times := sender == m.rank, make([]time.Duration, m.Warmup+m.Iters)
		if err := m.checked(&r, ends, true, m.whole(size), func() error { return m.steps(ends, times, !sends) }); err != nil {
			return err
		}
		rates, err := m.streams(&r, ends, sends, !sends)
		if err != nil {
			return err
		}
		if sends {
			figures.Latency, figures.OneWay = report.Summarize(times[m.Warmup:], 2*time.Microsecond), rates[e]
		}
	}
	rates, err := m.streams(&r, ends, true, true)
	figures.TwoWay = rates[e]
	return err
}

// streams returns the rate of each burst that each end sent.
func (m *meter) streams(r *round, ends []*end, sends, receives bool) (map[*end][]float64, error) {
	rates := map[*end][]float64{}
	// A rate is the median of several bursts, so that one stall does not set it. On an emulated device the
	// extra bursts are not worth their time.
	bursts := 3
	if m.Emulated {
		bursts = 1
	}
	for range bursts {
		if err := m.checked(r, ends, receives, m.whole(r.size), func() error {
			return m.stream(ends, m.Sizes[r.size], (m.Iters+bursts-1)/bursts, burstSpan, sends, receives)
		}); err != nil {
			return nil, err
		}
		for _, e := range living(ends) {
			if sends {
				rates[e] = append(rates[e], e.flow.gbitPerSecond())
			}
		}
	}
	return rates, nil
}

// allLanes runs them all at once, and then the all-reduce if every rank can reach every other.
func (m *meter) allLanes() (allReduce [][]time.Duration, err error) {
	if _, err := m.syncLanes(); err != nil {
		return nil, err
	}
	for size := range m.Sizes {
		rates, err := m.streams(&round{stage: stageAllAtOnce, size: size}, m.ends, true, true)
		if err != nil {
			return nil, err
		}
		for e, bursts := range rates {
			m.outcome.Figures[e.lane][size].AllAtOnce = bursts
		}
	}
	whole, err := m.syncLanes()
	if err != nil {
		return nil, err
	}
	ends := slices.DeleteFunc(slices.Clone(m.ends), func(e *end) bool { return m.lanes[e.lane].spare })
	for size := 0; size < len(m.Sizes) && whole && m.LeftOut == 0; size++ {
		times := make([]time.Duration, m.Warmup+m.Iters)
		stripes := func(e *end) part { return stripe(ends, e, m.Sizes[size], len(times)) }
		if err := m.checked(&round{stage: stageAllReduce, size: size}, ends, true, stripes, func() error { return m.steps(ends, times, false) }); err != nil {
			return nil, err
		}
		allReduce = append(allReduce, times[m.Warmup:])
	}
	// Every lane is checked once more, in case one failed after its turn.
	if err := m.lineUp(m.ends); err != nil {
		return nil, err
	}
	_, err = m.syncLanes()
	return allReduce, err
}

func (m *meter) whole(size int) func(*end) part {
	return func(*end) part { return part{size: m.Sizes[size], slots: 1} }
}

// stripe splits a payload over the lanes to one peer.
func stripe(ends []*end, e *end, size int64, steps int) part {
	siblings := slices.DeleteFunc(slices.Clone(ends), func(o *end) bool { return o.far.Rank != e.far.Rank })
	units, i := (size+stripeUnit-1)/stripeUnit, slices.Index(siblings, e)
	edge := func(i int) int64 { return min(units*int64(i)/int64(len(siblings))*stripeUnit, size) }
	return part{offset: edge(i), size: edge(i+1) - edge(i), slots: min(steps, 2)}
}
