package builtin

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/transport/shm"
	"epbench/internal/verify"
	"epbench/internal/workload"
)

var errPeerFailed = errors.New("a peer failed")

// A testRank is a goroutine. It is its own transport.Group, and wraps the real
// device and transport so that a test can plant faults in them.
type testRank struct {
	rank   int
	mail   [][]chan []byte // by destination and source
	failed chan struct{}

	x         *Exchange
	checker   *verify.Checker
	allocated int64
	// dispatches counts those so far, which take the routings in turn.
	dispatches int
	// planted acts while armed.
	planted fault
	armed   bool
	// spins says that a wait never sleeps, as in a real rank.
	spins bool
}

func (r *testRank) Rank() int      { return r.rank }
func (r *testRank) Size() int      { return len(r.mail) }
func (r *testRank) Working() error { return nil }

func (r *testRank) dispatch() error {
	r.dispatches++
	return r.x.Dispatch((r.dispatches - 1) % r.x.work.PoolSize())
}

func (r *testRank) Waiting(int) error {
	if r.spins {
		return nil
	}
	select {
	case <-r.failed:
		return errPeerFailed
	case <-time.After(time.Microsecond):
		return nil
	}
}

func (r *testRank) Allgather(part []byte) ([][]byte, error) {
	return r.Alltoall(slices.Repeat([][]byte{part}, r.Size()))
}

func (r *testRank) Alltoall(parts [][]byte) ([][]byte, error) {
	for to, part := range parts {
		r.mail[to][r.rank] <- part
	}
	received := make([][]byte, r.Size())
	for from := range received {
		select {
		case received[from] = <-r.mail[r.rank][from]:
		case <-r.failed:
			return nil, errPeerFailed
		}
	}
	return received, nil
}

// A fault takes the place of a kernel, or changes a round before it starts.
type fault struct {
	scatter func(device.Device, device.Scatter) error
	reduce  func(device.Device, device.Reduce) error
	round   func(*Exchange, *transport.Round)
}

type faultyDevice struct {
	device.Device
	*testRank
}

// Alloc shares everything, so that shm can also carry what a network would.
func (d faultyDevice) Alloc(size int64, _ device.Placement) (*device.Region, error) {
	d.allocated += size
	return d.Device.Alloc(size, device.Shared)
}

func (d faultyDevice) Scatter(s *device.Scatter) error {
	if d.armed && d.planted.scatter != nil {
		return d.planted.scatter(d.Device, *s)
	}
	return d.Device.Scatter(s)
}

func (d faultyDevice) Reduce(r *device.Reduce) error {
	if d.armed && d.planted.reduce != nil {
		return d.planted.reduce(d.Device, *r)
	}
	return d.Device.Reduce(r)
}

// A faultyTransport is no Mapper, so rows go through its rounds.
type faultyTransport struct {
	transport.Transport
	*testRank
}

func (t faultyTransport) Start(round *transport.Round) error {
	if t.armed && t.planted.round != nil {
		t.planted.round(t.x, round)
	}
	return t.Transport.Start(round)
}

// A rig is a job to run.
type rig struct {
	work     workload.Workload
	dtype    device.DType
	mapped   bool
	protocol engine.Protocol
}

// run connects the ranks and has each do its part. It returns the first error.
func (g rig) run(t testing.TB, part func(*testRank) error) (ranks []*testRank, first error) {
	mail, failed := make([][]chan []byte, g.work.Ranks()), make(chan struct{})
	for to := range mail {
		for range mail {
			mail[to] = append(mail[to], make(chan []byte, 2))
		}
		ranks = append(ranks, &testRank{rank: to, mail: mail, failed: failed})
	}
	var running sync.WaitGroup
	var once sync.Once
	for _, r := range ranks {
		running.Go(func() {
			if err := inOrder(func() error { return g.connect(t, r) }, func() error { return part(r) }); err != nil {
				once.Do(func() {
					first = err
					close(failed)
				})
			}
		})
	}
	running.Wait()
	return ranks, first
}

func (g rig) connect(t testing.TB, r *testRank) error {
	processor, err := cpu.Open()
	if err != nil {
		return err
	}
	route := transport.Route{Name: "shm", Open: func(env transport.Env) (transport.Transport, error) {
		carrier, err := shm.Open(env)
		if !g.mapped {
			carrier = faultyTransport{carrier, r}
		}
		return carrier, err
	}}
	for i := 1; i < r.Size(); i++ {
		route.Peers = append(route.Peers, (r.rank+i)%r.Size())
	}
	dev := faultyDevice{processor, r}
	fabric, err := transport.Open(r, dev, []transport.Route{route})
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = fabric.Close() })
	pool, err := engine.DrawPool(r, g.work, g.dtype, cmp.Or(g.protocol, engine.LL))
	if err != nil {
		return err
	}
	plan, err := NewPlan(r, pool)
	if err != nil {
		return err
	}
	if r.x, err = New(plan, dev, fabric); err != nil {
		return err
	}
	t.Cleanup(func() { _ = r.x.Free() })
	if r.checker, err = verify.New(r.x, r, pool); err != nil {
		return err
	}
	return r.x.Connect()
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
