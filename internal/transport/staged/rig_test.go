package staged

import (
	"errors"
	"slices"
	"testing"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
	"epbench/internal/transport"
)

var errRefused = errors.New("refused")

// A rig is the group, the device and the inner transport of a rank whose
// messages come straight back to it. Its copies run only at a Sync, its messages
// move only at the third Poll, and any one of its calls can be made to fail.
type rig struct {
	transport.Group
	device.Device
	t *testing.T

	calls, refuseCall int
	live              int // regions and registrations
	queued            []device.Copy
	copied            int64
	windows           []transport.Registration
	registered        map[*device.Region]bool
	polls             int
}

func (r *rig) call() error {
	if r.calls++; r.calls == r.refuseCall {
		return errRefused
	}
	return nil
}

func (r *rig) Size() int { return 4 }

func (r *rig) Alloc(size int64, place device.Placement) (*device.Region, error) {
	if err := r.call(); err != nil {
		return nil, err
	}
	memory, err := hostmem.AllocShared(size)
	if err != nil {
		return nil, err
	}
	kind := device.GPU
	if place == device.Staging {
		kind = device.Host
	}
	for i := range memory.Bytes() {
		memory.Bytes()[i] = 0xa5
	}
	r.live++
	var region *device.Region
	region = device.NewRegion(kind, memory.Addr(), size, nil, func() error {
		if r.registered[region] {
			r.t.Error("registered memory was freed")
		}
		r.live--
		return errors.Join(memory.Free(), r.call())
	})
	return region, nil
}

func (r *rig) Copy(copies []device.Copy) error {
	for i, a := range copies {
		if slices.ContainsFunc(copies[:i], func(b device.Copy) bool { return a.To < b.To.Add(b.Size) && b.To < a.To.Add(a.Size) }) {
			r.t.Error("two copies write to one address")
		}
	}
	r.queued = append(r.queued, copies...)
	return r.call()
}

func (r *rig) Sync() error {
	for _, c := range r.queued {
		r.copied += int64(copy(c.To.HostBytes(c.Size), c.From.HostBytes(c.Size)))
	}
	r.queued = r.queued[:0]
	return r.call()
}

// echo is the rig's inner transport. It offers Map, which must not
// get through.
type echo struct {
	transport.Transport
	*rig
}

func (echo) Close() error                                { return nil }
func (echo) Map(int, transport.Span) (device.Ptr, error) { return 0, nil }

func (m echo) Register(r transport.Registration) (func() error, error) {
	if r.Region.Kind() != device.Host {
		m.t.Error("the inner transport was given device memory")
	}
	if err := m.call(); err != nil {
		return nil, err
	}
	m.windows = append(m.windows, r)
	m.registered[r.Region] = true
	m.live++
	return func() error {
		m.registered[r.Region] = false
		m.live--
		return m.call()
	}, nil
}

func (m echo) bytes(span transport.Span) []byte {
	return m.windows[span.Window].Region.Bytes()[span.Offset:][:span.Size]
}

func (m echo) Start(*transport.Round) error {
	if len(m.queued) > 0 {
		m.t.Error("the inner round started before the sends were staged")
	}
	m.polls = 0
	return m.call()
}

func (m echo) Poll(round *transport.Round) (bool, error) {
	if m.polls++; m.polls == 3 {
		for _, s := range round.Sends {
			if s.Peer != stranger {
				copy(m.bytes(s.To), m.bytes(s.From))
			}
		}
	}
	return m.polls >= 3, m.call()
}

// stranger is the rank that another transport serves.
const stranger = 3

func newRig(t *testing.T) *rig { return &rig{t: t, registered: make(map[*device.Region]bool)} }

func (r *rig) open() (transport.Transport, error) {
	return Wrap(func(transport.Env) (transport.Transport, error) {
		return echo{rig: r}, r.call()
	})(transport.Env{Group: r, Device: r, Peers: []int{0, 1, 2}})
}
