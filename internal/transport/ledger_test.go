package transport_test

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
	"epbench/internal/transport"
)

var errRefused = errors.New("refused on purpose")

// A ledger knows where every pointer came from, and notes each rule that the
// code between the allocator and the networks breaks.
type ledger struct {
	// kinds says what the allocator really hands out. The rest is host memory.
	kinds map[device.Placement]device.Kind
	// refuse numbers, from 1, the call of each name that fails.
	refuse, calls map[string]int

	blocks   []*block
	networks []*network
	broken   []string
}

// A block is the truth about an allocation.
type block struct {
	kind          device.Kind
	addr          device.Ptr
	size          int64
	signals       bool
	registrations int
	freed         bool
}

func (l *ledger) call(name string) error {
	if l.calls[name]++; l.calls[name] == l.refuse[name] {
		return errRefused
	}
	return nil
}

func (l *ledger) require(holds bool, format string, args ...any) {
	if !holds {
		l.broken = append(l.broken, fmt.Sprintf(format, args...))
	}
}

// audit is for after the tear-down.
func (l *ledger) audit() []string {
	for _, b := range l.blocks {
		l.require(b.freed && b.registrations == 0, "leaked %+v", *b)
	}
	for _, n := range l.networks {
		l.require(n.closed, "a network was left open")
	}
	return l.broken
}

// An allocator pads as a GPU's driver does. All of its memory is really the host's.
type allocator struct {
	device.Device
	*ledger
}

func (a allocator) Alloc(size int64, place device.Placement) (*device.Region, error) {
	if err := a.call("alloc"); err != nil {
		return nil, err
	}
	const granule = 64 << 10
	memory, err := hostmem.Alloc((size/granule + 1) * granule)
	if err != nil {
		return nil, err
	}
	b := &block{kind: a.kinds[place], addr: memory.Addr(), size: size, signals: place == device.Signals}
	// Staging memory that comes straight after signals on a GPU is their mirror.
	if n := len(a.blocks); n > 0 && place == device.Staging {
		b.signals = a.blocks[n-1].signals && a.blocks[n-1].kind == device.GPU
	}
	a.blocks = append(a.blocks, b)
	return device.NewRegion(b.kind, b.addr, size, nil, func() error {
		a.require(b.registrations == 0, "freed while registered: %+v", *b)
		b.freed = true
		return errors.Join(memory.Free(), a.call("free"))
	}), nil
}

// A network believes the ledger, and not what it is told. Its peer answers at once.
type network struct {
	*ledger
	hostOnly          bool
	taken             []*block
	live              int
	connected, closed bool
}

func (l *ledger) opener(hostOnly bool) func(transport.Env) (transport.Transport, error) {
	return func(transport.Env) (transport.Transport, error) {
		if err := l.call("open"); err != nil {
			return nil, err
		}
		n := &network{ledger: l, hostOnly: hostOnly}
		l.networks = append(l.networks, n)
		return n, nil
	}
}

func (n *network) Register(r transport.Registration) (func() error, error) {
	if err := n.call("register"); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(n.blocks, func(b *block) bool { return !b.freed && b.addr == r.Region.Addr() })
	if i < 0 {
		return nil, errors.New("the pointer came from no allocation")
	}
	b := n.blocks[i]
	n.require(r.Region.Kind() == b.kind, "registered as %s memory: %+v", r.Region.Kind(), *b)
	n.require(r.Region.Size() == b.size, "registered as %d bytes: %+v", r.Region.Size(), *b)
	n.require(r.Ordered == b.signals, "registered with Ordered %t: %+v", r.Ordered, *b)
	n.require(!n.hostOnly || b.kind == device.Host, "a network for host memory was given %+v", *b)
	n.require(!n.connected, "registered after connecting")
	n.taken = append(n.taken, b)
	n.live++
	b.registrations++
	return func() error {
		n.require(!n.connected && !n.closed, "deregistered while connected, or after closing")
		n.live--
		b.registrations--
		return n.call("deregister")
	}, nil
}

func (n *network) Connect() error {
	n.connected = true // even if only half way
	return n.call("connect")
}

func (n *network) Disconnect() error {
	n.connected = false
	return n.call("disconnect")
}

func (n *network) Start(*transport.Round) error { return n.call("start") }

func (n *network) Poll(round *transport.Round) (bool, error) {
	for i := range round.Receives {
		round.Receives[i].Arrived = true
	}
	return true, n.call("poll")
}

func (n *network) Close() error {
	n.require(!n.closed && !n.connected && n.live == 0, "closed twice, while connected, or with %d registrations", n.live)
	n.closed = true
	return n.call("close")
}

// echo is a group whose other ranks say whatever rank 0 does.
type echo int

func (echo) Rank() int                                 { return 0 }
func (e echo) Size() int                               { return int(e) }
func (echo) Working() error                            { return nil }
func (echo) Waiting(int) error                         { return nil }
func (echo) Alltoall(parts [][]byte) ([][]byte, error) { return parts, nil }
func (e echo) Allgather(part []byte) ([][]byte, error) {
	return slices.Repeat([][]byte{part}, int(e)), nil
}
