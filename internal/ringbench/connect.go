package ringbench

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
	"epbench/internal/host"
	"epbench/internal/transport"
	"epbench/internal/verbs"
	"epbench/ring"
)

const (
	signalStride = 128
	inlineBytes  = 220 // as perftest's latency tests have it
	// emulatedRetryTimeout is longer, because a software device shares its core with the rank.
	emulatedRetryTimeout = 2 * time.Second
)

// An end is this rank's side of a lane.
type end struct {
	lane      int
	near, far ring.End
	queue     *verbs.Queue // nil once the lane has failed
	flow      flow
	source    verbs.Place
	slots     []byte

	completed  uint64 // work requests, when last looked at
	answeredAt time.Time
	overdue    bool
}

// An endAddress is what a peer needs in order to write to an end.
type endAddress struct {
	Address       verbs.Address
	Signal, Slots verbs.Place
}

// An openPort is a port with the resources that all of its lanes share.
type openPort struct {
	port            *verbs.Port
	payload, signal *verbs.Memory
}

func living(ends []*end) []*end {
	return slices.DeleteFunc(slices.Clone(ends), func(e *end) bool { return e.queue == nil })
}

// fail also destroys the queue pair, so that the other end finds out.
func (m *meter) fail(e *end, failure Failure) {
	m.note(e, failure)
	e.close()
}

func (m *meter) note(e *end, failure Failure) {
	if failure.Cause > m.outcome.Failures[e.lane].Cause {
		m.outcome.Failures[e.lane] = failure
	}
}

func (e *end) close() {
	if e.queue != nil {
		_ = e.queue.Close() // the process ends soon in any case
		e.flow.free()
		e.queue = nil
	}
}

// connect connects every lane that it can. It returns an error only for a fault that affects all lanes.
func (m *meter) connect() (err error) {
	if m.payload, err = hostmem.Alloc(m.slotSize()); err != nil {
		return err
	}
	if m.signals, err = hostmem.Alloc(int64(len(m.lanes)) * signalStride); err != nil {
		return err
	}
	mine, openPorts := map[int]endAddress{}, map[int]openPort{}
	for i, n := range m.lanes {
		e := &end{lane: i, near: n.From(), far: n.To()}
		if e.far.Rank == m.rank {
			e.near, e.far = e.far, e.near
		}
		if e.near.Rank != m.rank {
			continue
		}
		m.ends = append(m.ends, e)
		if down := slices.IndexFunc(n.Path, func(l ring.Link) bool { return l.From.Down() || l.To.Down() }); down >= 0 {
			m.fail(e, Failure{Down, fmt.Sprintf("the link %v is down", n.Path[down])})
			continue
		}
		if mine[i], err = m.open(e, openPorts); errors.Is(err, verbs.ErrPortDown) {
			m.fail(e, Failure{Down, err.Error()})
			delete(mine, i)
		} else if err != nil {
			return err
		}
	}
	addresses, err := transport.AllgatherJSON(m.group, mine)
	if err != nil {
		return err
	}
	for _, e := range living(m.ends) {
		if peer, came := addresses[e.far.Rank][e.lane]; came {
			m.join(e, peer)
		}
		if err := m.group.Working(); err != nil {
			return err
		}
	}
	return nil
}

func (m *meter) open(e *end, openPorts map[int]openPort) (g endAddress, err error) {
	s, known := openPorts[e.near.HCA()]
	if !known {
		if s, err = m.newOpenPort(e.near); err != nil {
			return g, err
		}
		openPorts[e.near.HCA()] = s
	}
	region, err := hostmem.Alloc(2 * m.slotSize())
	if err != nil {
		return g, err
	}
	slots, err := m.register(s.port, region, false)
	if err != nil {
		return g, err
	}
	if e.queue, err = s.port.NewQueue(queueDepth, inlineBytes); err != nil {
		return g, err
	}
	e.source, e.slots = s.payload.Local(0), region.Bytes()
	return endAddress{e.queue.Address(), s.signal.Remote(int64(e.lane) * signalStride), slots.Remote(0)}, m.group.Working()
}

func (m *meter) newOpenPort(port ring.End) (s openPort, err error) {
	if s.port, err = verbs.Open(m.Sysfs, port.Device, verbs.GIDChoice{Index: m.GIDIndex, Addr: port.Addr()}); err != nil {
		return s, err
	}
	if s.payload, err = m.register(s.port, m.payload, false); err != nil {
		return s, err
	}
	s.signal, err = m.register(s.port, m.signals, true)
	return s, err
}

func (m *meter) register(port *verbs.Port, region *device.Region, ordered bool) (*verbs.Memory, error) {
	memory, err := port.Register(uint64(region.Addr()), region.Size(), ordered)
	if err != nil {
		return nil, fmt.Errorf("register memory on %w", err)
	}
	return memory, nil
}

func (m *meter) join(e *end, peer endAddress) {
	// The retry timeout is the shortest, as in perftest, because it is also what a lost packet costs.
	route := m.Route
	route.FlowLabel, route.LinkMTU, route.RetryTimeout = m.lanes[e.lane].FlowLabel(), m.lanes[e.lane].MTU(), 0
	if m.Emulated {
		route.RetryTimeout = emulatedRetryTimeout
	}
	switch err := e.queue.Connect(peer.Address, route); {
	case errors.Is(err, host.ErrNoRoute):
		m.fail(e, Failure{NoRoute, err.Error()})
	case err != nil:
		m.fail(e, Failure{Silent, err.Error()})
	default:
		e.flow = newFlow(e.queue, m.signals.Bytes()[e.lane*signalStride:], peer)
	}
}

// syncLanes is a barrier, after which both ends of each lane agree on whether it has failed. It says
// whether all lanes work.
func (m *meter) syncLanes() (whole bool, err error) {
	failures, err := transport.AllgatherJSON(m.group, m.outcome.Failures)
	if err != nil {
		return false, err
	}
	for _, e := range m.ends {
		if failure, failed := failures[e.far.Rank][e.lane]; failed && failure.Cause != Damaged {
			e.close()
		}
	}
	return !slices.ContainsFunc(failures, func(f map[int]Failure) bool { return len(f) > 0 }), nil
}
