package transport

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"epbench/internal/device"
)

// A Route is a transport and the peers that it serves. All ranks of a job list
// the same transports in the same order, even one that serves none of their peers.
type Route struct {
	Name  string
	Open  func(Env) (Transport, error)
	Peers []int
}

type namedTransport struct {
	Transport
	name  string
	peers []int
}

// A Fabric connects a rank to all of its peers. It owns the transports and their memory.
type Fabric struct {
	// Crowded says that ranks outnumber cores, so a wait yields at once.
	Crowded bool
	// Observer may be nil.
	Observer Observer

	group      Group
	device     device.Device
	transports []namedTransport
	mappers    []Mapper // by peer; nil where memory cannot be mapped
	windows    []window
	connected  int // transports on which Connect was called
	epoch      uint64
	barrier    Round

	masked    []bool // by peer
	anyMasked bool
	unmasked  Round // the round under way, where peers are masked

	detector     FailureDetector // nil unless the fabric survives losses
	gracePeriod  time.Duration
	peerFailures []peerFailure
}

// Open starts the routes' transports. After an error from Open nothing is left
// over; after one from any method, Close releases whatever was built.
func Open(group Group, dev device.Device, routes []Route) (*Fabric, error) {
	f := &Fabric{group: group, device: dev, mappers: make([]Mapper, group.Size())}
	f.barrier = NewRound(BarrierLane, group)
	f.masked = make([]bool, group.Size())
	f.unmasked = NewRound(BarrierLane, group)
	for _, route := range routes {
		t, err := route.Open(Env{Group: group, Device: dev, Peers: route.Peers})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start %s: %w", route.Name, err), f.Close())
		}
		f.transports = append(f.transports, namedTransport{t, route.Name, route.Peers})
		for _, peer := range route.Peers {
			f.mappers[peer], _ = t.(Mapper)
		}
	}
	if _, _, err := f.Alloc(int64(group.Size())*SignalStride, device.Signals); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// NewRound returns a round of bare signals to and from every peer. Each rank
// starts with its successor, so that they do not all write to one at once.
func NewRound(lane Lane, group Group) Round {
	round := Round{Lane: lane}
	for i := 1; i < group.Size(); i++ {
		round.Sends = append(round.Sends, Send{Peer: (group.Rank() + i) % group.Size()})
		round.Receives = append(round.Receives, Receive{Peer: (group.Rank() + group.Size() - i) % group.Size()})
	}
	return round
}

// Connect returns once a signal has come from every peer, since some
// transports connect only when first used.
func (f *Fabric) Connect() error {
	f.epoch++
	for _, t := range f.transports {
		f.connected++
		if err := t.Connect(); err != nil {
			return &ConnectError{t.name, err}
		}
	}
	return f.Barrier()
}

// A ConnectError says that a transport could not connect.
type ConnectError struct {
	Transport string
	Err       error
}

func (e *ConnectError) Error() string { return fmt.Sprintf("connect over %s: %v", e.Transport, e.Err) }

func (e *ConnectError) Unwrap() error { return e.Err }

// FailedTransport lets the job carry the transport's name to other processes.
func (e *ConnectError) FailedTransport() string { return e.Transport }

// Stages reports whether a transport takes GPU memory only by way of the host. All ranks agree on it.
func (f *Fabric) Stages() bool {
	return slices.ContainsFunc(f.transports, func(t namedTransport) bool {
		_, stages := t.Transport.(Stager)
		return stages
	})
}

// A Stager is a Transport that copies rows in GPU memory through the host, and waits for
// the device as it does. It carries windows of host memory as they are.
type Stager interface{ Stages() }

// Maps reports whether Map works for a peer.
func (f *Fabric) Maps(peer int) bool { return peer == f.group.Rank() || f.mappers[peer] != nil }

// Map returns an address at which kernels reach a span of a peer, or of this rank.
func (f *Fabric) Map(peer int, span Span) (device.Ptr, error) {
	if peer == f.group.Rank() {
		return f.Addr(span), nil
	}
	return f.mappers[peer].Map(peer, span)
}

// Addr is the address of one of this rank's own spans.
func (f *Fabric) Addr(span Span) device.Ptr {
	return f.windows[span.Window].region.Addr().Add(span.Offset)
}

// Barrier returns once every rank has called it.
func (f *Fabric) Barrier() error {
	f.barrier.Step++
	return f.Exchange(&f.barrier)
}

// Disconnect drops all peers and their mappings. No round may be under way on
// any rank.
func (f *Fabric) Disconnect() error {
	var errs []error
	for _, t := range slices.Backward(f.transports[:f.connected]) {
		if err := t.Disconnect(); err != nil {
			errs = append(errs, fmt.Errorf("disconnect from %s: %w", t.name, err))
		}
	}
	f.connected = 0
	return errors.Join(errs...)
}

// Close undoes everything, in the reverse of the order that built it.
func (f *Fabric) Close() error {
	errs := []error{f.Disconnect(), f.freeWindows()}
	for _, t := range slices.Backward(f.transports) {
		errs = append(errs, t.Close())
	}
	f.transports = nil
	return errors.Join(errs...)
}
