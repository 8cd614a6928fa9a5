// Package verbs is the transport over RC queue pairs. A send is striped over the
// queue pairs of the paths to its peer, and each stripe's signal follows it on the
// same queue pair.
package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/verbs"
)

// A Path is this rank's end of one route to a peer.
type Path struct {
	Device string     // as host.NIC.ID names it
	Addr   netip.Addr // picks its GID; the zero value leaves that to the device's table
	// These are as in verbs.Route, and must be the same at the other end.
	FlowLabel uint32
	LinkMTU   int
	// Hops are the cables crossed, on a ring.
	Hops int
}

// Options say how a rank uses verbs.
type Options struct {
	Sysfs string
	// PathsTo lists the paths to a peer, each on another device. They meet the
	// peer's in order, as far as the shorter list goes.
	PathsTo  func(peer int) []Path
	GIDIndex *int // pins the GID on every device
	// PKeyIndex pins the partition on every InfiniBand device.
	PKeyIndex *int
	Route     verbs.Route
	// QueuePairs is how many each path has, or 0 for one for each link of its port.
	QueuePairs int
	// Ring says that packets cross no switch, and so arrive in order.
	Ring bool
	// OnNode, unless nil, says whether a peer is on this rank's node.
	OnNode func(peer int) bool
	// DMABuf and PeerMem are the ways to a GPU's memory that the drivers offer.
	DMABuf, PeerMem bool
	Notes           *Notes
}

// Notes are the transport's warnings and choices, for the record.
type Notes struct {
	Warnings []string
	// GPUDirect is the mechanism by which it registered GPU memory: peermem, if any window needed that.
	GPUDirect string
	// QueuePairs is the most that any path had.
	QueuePairs int
}

func (n *Notes) warn(format string, args ...any) {
	const most = 8 // some name a peer, and task 0 must not get one for every pair
	if text := fmt.Sprintf(format, args...); len(n.Warnings) < most && !slices.Contains(n.Warnings, text) {
		n.Warnings = append(n.Warnings, text)
	}
}

// A port holds a registration of each window, and the signals of the paths that
// end at it: each of their queue pairs has its own.
type port struct {
	*verbs.Port
	queuePairs int             // on each path
	windows    []*verbs.Memory // nil for an empty one
	signals    *device.Region
	signalsKey *verbs.Memory
}

type writer struct {
	transport.Env
	Options
	ports []*port
	links [][]link // by peer; nil unless admitted
	batch verbs.Batch
}

// Open opens the ports that lead to the peers.
func Open(env transport.Env, options Options) (transport.Transport, error) {
	w := &writer{Env: env, Options: options, links: make([][]link, env.Group.Size())}
	for _, peer := range env.Peers {
		for _, path := range w.PathsTo(peer) {
			if w.portOf(path) != nil {
				continue
			}
			if err := w.openPort(path); err != nil {
				return nil, errors.Join(err, w.Close())
			}
		}
	}
	return w, nil
}

func (w *writer) portOf(path Path) *port {
	for _, p := range w.ports {
		if p.NIC.ID() == path.Device {
			return p
		}
	}
	return nil
}

func (w *writer) openPort(path Path) error {
	opened, err := verbs.Open(w.Sysfs, path.Device, verbs.GIDChoice{Index: w.GIDIndex, Addr: path.Addr})
	if err != nil {
		return err
	}
	// A bond sends all of a queue pair's packets over one member.
	p := &port{Port: opened, queuePairs: cmp.Or(w.QueuePairs, opened.NIC.BondMembers, 1)}
	w.ports = append(w.ports, p)
	if w.PKeyIndex != nil {
		if err := p.PinPartition(*w.PKeyIndex); err != nil {
			return err
		}
	}
	if p.signals, err = w.Device.Alloc(int64(w.Group.Size()*p.queuePairs)*transport.SignalStride, device.Signals); err != nil {
		return err
	}
	if p.signalsKey, err = p.Register(uint64(p.signals.Addr()), p.signals.Size(), true); err != nil {
		return fmt.Errorf("register signals with %w", err)
	}
	return w.Group.Working()
}

func (w *writer) Close() error {
	errs := []error{w.Disconnect()}
	for _, p := range w.ports {
		if p.signalsKey != nil {
			errs = append(errs, p.signalsKey.Close())
		}
		if p.signals != nil {
			errs = append(errs, p.signals.Free())
		}
		errs = append(errs, p.Close())
	}
	w.ports = nil
	return errors.Join(errs...)
}
