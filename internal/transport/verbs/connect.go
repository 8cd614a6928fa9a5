package verbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"unsafe"

	"epbench/internal/transport"
	"epbench/internal/verbs"
)

// depth is the work requests that a queue holds. Longer sends wait for room.
const depth = 256

// An offer is one end of a path, as the other end is told of it.
type offer struct {
	Device  string
	Queue   verbs.Address
	Windows []verbs.Place
	Signals verbs.Place // those that the other end writes
}

// A link is a queue pair on one path.
type link struct {
	Path
	port    *port
	queue   *verbs.Queue
	signals *[transport.Channels]uint64 // those that the peer writes
	far     offer
	failure error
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
		if err := w.accept(peer, offers[peer]); err != nil {
			return fmt.Errorf("to rank %d: %w", peer, err)
		}
	}
	_, err = w.Group.Allgather(nil)
	return err
}

func (w *writer) offer(peer int) ([]byte, error) {
	var offers []offer
	for _, path := range w.PathsTo(peer) {
		p, at := w.portOf(path), int64(peer)*transport.SignalStride
		queue, err := p.NewQueue(depth, 0)
		if err != nil {
			return nil, err
		}
		signals := (*[transport.Channels]uint64)(unsafe.Pointer(&p.signals.Bytes()[at]))
		w.links[peer] = append(w.links[peer], link{Path: path, port: p, queue: queue, signals: signals})

		o := offer{Device: path.Device, Queue: queue.Address(), Signals: p.signalsKey.Remote(at), Windows: make([]verbs.Place, len(p.windows))}
		for i, memory := range p.windows {
			if memory != nil {
				o.Windows[i] = memory.Remote(0)
			}
		}
		offers = append(offers, o)
	}
	if err := w.Group.Working(); err != nil {
		return nil, err
	}
	return json.Marshal(offers)
}

func (w *writer) accept(peer int, encoded []byte) error {
	var offers []offer
	if err := json.Unmarshal(encoded, &offers); err != nil {
		return err
	}
	if err := w.closeLinks(peer, len(offers)); err != nil {
		return err
	}
	if len(w.links[peer]) == 0 {
		return errors.New("there is no path")
	}
	for i := range w.links[peer] {
		l, route := &w.links[peer][i], w.Route
		l.far, route.FlowLabel, route.LinkMTU = offers[i], l.FlowLabel, l.LinkMTU
		if err := l.queue.Connect(l.far.Queue, route); err != nil {
			return err
		}
		if l.queue.MTU < l.port.MTU {
			w.Notes.warn("%s has an RDMA MTU of %d, and writes to %s with %d, the lowest on the way", l.Device, l.port.MTU, l.far.Queue.GID, l.queue.MTU)
		}
		if err := w.Group.Working(); err != nil {
			return err
		}
	}
	return nil
}

// Drop destroys the peer's queue pairs, so that it can never write here again.
func (w *writer) Drop(peer int) error { return w.closeLinks(peer, 0) }

func (w *writer) closeLinks(peer, keep int) error {
	var errs []error
	keep = min(keep, len(w.links[peer]))
	for _, l := range w.links[peer][keep:] {
		w.batch.Forget(l.queue)
		errs = append(errs, l.queue.Close())
	}
	w.links[peer] = w.links[peer][:keep]
	return errors.Join(errs...)
}

func (w *writer) Disconnect() error {
	var errs []error
	for _, peer := range w.Peers {
		errs = append(errs, w.Drop(peer))
	}
	return errors.Join(errs...)
}
