package verbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"unsafe"

	"epbench/internal/host"
	"epbench/internal/transport"
	"epbench/internal/verbs"
)

// depth is the work requests that a queue holds. Longer sends wait for room.
const depth = 256

// A linkID is the same at both ends: the place of a path in their lists, and of a queue pair on that path.
type linkID struct{ Path, QueuePair int }

// An offer is one end of a link, as the other end is told of it.
type offer struct {
	ID      linkID
	Device  string
	Queue   verbs.Address
	Windows []verbs.Place
	Signals verbs.Place // those that the other end writes
}

// A link is a queue pair on one path.
type link struct {
	Path
	id      linkID
	port    *port
	queue   *verbs.Queue
	signals *[transport.Channels]uint64 // those that the peer writes
	far     offer
	// connected is set once this end is ready to write.
	connected bool
	failure   error
}

func (w *writer) Connect() error { return w.Admit(w.Peers) }

// Admit returns once the peers' ends are ready too, so that no write meets a
// queue pair that would drop it.
func (w *writer) Admit(peers []int) error {
	offers := make([][]byte, w.Group.Size())
	for _, peer := range peers {
		var err error
		if offers[peer], err = w.offer(peer); err != nil {
			return err
		}
	}
	offers, err := w.Group.Alltoall(offers)
	if err != nil {
		return err
	}
	for _, peer := range peers {
		if err := w.match(peer, offers[peer]); err != nil {
			return fmt.Errorf("to rank %d: %w", peer, err)
		}
	}
	// Links within a rail connect first, so that a failure across rails can be recognised as a rail-only
	// fabric.
	for _, acrossRails := range []bool{false, true} {
		for _, peer := range peers {
			if err := w.connect(peer, acrossRails); err != nil {
				return fmt.Errorf("to rank %d: %w", peer, err)
			}
		}
	}
	_, err = w.Group.Allgather(nil)
	return err
}

func (w *writer) offer(peer int) ([]byte, error) {
	var offers []offer
	for i, path := range w.PathsTo(peer) {
		for queuePair := range w.portOf(path).queuePairs {
			o, err := w.addLink(peer, path, linkID{i, queuePair})
			if err != nil {
				return nil, err
			}
			offers = append(offers, o)
		}
	}
	return json.Marshal(offers)
}

func (w *writer) addLink(peer int, path Path, id linkID) (offer, error) {
	p := w.portOf(path)
	queue, err := p.NewQueue(depth, 0)
	if err != nil {
		return offer{}, err
	}
	at := int64(peer*p.queuePairs+id.QueuePair) * transport.SignalStride
	signals := (*[transport.Channels]uint64)(unsafe.Pointer(&p.signals.Bytes()[at]))
	w.links[peer] = append(w.links[peer], link{Path: path, id: id, port: p, queue: queue, signals: signals})
	if !w.Ring {
		if err := queue.ExpectImmediates(); err != nil {
			return offer{}, err
		}
	}

	o := offer{ID: id, Device: path.Device, Queue: queue.Address(), Signals: p.signalsKey.Remote(at)}
	o.Windows = make([]verbs.Place, len(p.windows))
	for i, memory := range p.windows {
		if memory != nil {
			o.Windows[i] = memory.Remote(0)
		}
	}
	return o, w.Group.Working()
}

// match gives each link its other end, and closes those that the peer has no match for.
func (w *writer) match(peer int, encoded []byte) error {
	var offers []offer
	if err := json.Unmarshal(encoded, &offers); err != nil {
		return err
	}
	var matched []link
	var errs []error
	for _, l := range w.links[peer] {
		i := slices.IndexFunc(offers, func(o offer) bool { return o.ID == l.id })
		if i < 0 {
			errs = append(errs, l.queue.Close())
			continue
		}
		l.far = offers[i]
		matched = append(matched, l)
		w.Notes.QueuePairs = max(w.Notes.QueuePairs, l.id.QueuePair+1)
	}
	w.links[peer] = matched
	if len(matched) == 0 {
		errs = append(errs, errors.New("there is no path"))
	}
	return errors.Join(errs...)
}

// connect readies either the peer's links that cross rails, or the others.
func (w *writer) connect(peer int, acrossRails bool) error {
	for i := range w.links[peer] {
		l := &w.links[peer][i]
		if w.crossesRails(l) != acrossRails {
			continue
		}
		route := w.Route
		route.FlowLabel = l.FlowLabel
		route.LinkMTU = l.LinkMTU
		if err := l.queue.Connect(l.far.Queue, route); err != nil {
			unreachable := errors.Is(err, host.ErrNoRoute) || errors.Is(err, syscall.ETIMEDOUT)
			if unreachable && w.onlyRailsWork(l, func(l *link) bool { return l.connected }) {
				return l.explainRails(err)
			}
			return err
		}
		l.connected = true
		if l.queue.MTU < l.port.MTU {
			w.Notes.warn("%s has an RDMA MTU of %d, but writes to %s with %d, the lowest on the path", l.Device, l.port.MTU, l.far.Queue.GID, l.queue.MTU)
		}
		if err := w.Group.Working(); err != nil {
			return err
		}
	}
	return nil
}

// Drop destroys the peer's queue pairs, so that it can never write here again.
func (w *writer) Drop(peer int) error {
	var errs []error
	for _, l := range w.links[peer] {
		w.batch.Forget(l.queue)
		errs = append(errs, l.queue.Close())
	}
	w.links[peer] = nil
	return errors.Join(errs...)
}

func (w *writer) Disconnect() error { return transport.DropAll(w, w.Peers) }
