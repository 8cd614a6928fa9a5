package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"epbench/internal/transport"
	"epbench/internal/verbs"
)

// stripeUnit keeps two NICs from writing to one cache line.
const stripeUnit = 64

// stripe is the part of size bytes that the i-th of some paths carries, cut at
// whole units.
func stripe(size, unit int64, i, paths int) (offset, length int64) {
	units := (size + unit - 1) / unit
	edge := func(i int) int64 { return min(size, units*int64(i)/int64(paths)*unit) }
	return edge(i), edge(i+1) - edge(i)
}

func (w *writer) Start(round *transport.Round) error {
	unit := cmp.Or(round.WriteSize, stripeUnit)
	immediate := w.immediate(round)
	for i := range round.Sends {
		send := &round.Sends[i]
		links := w.links[send.Peer]
		for j := range links {
			l := &links[j]
			s := verbs.Send{
				Piece: round.WriteSize, Signal: l.far.Signals.Add(8 * int64(round.Channel())),
				Stamp: round.Stamp(), Immediate: immediate,
			}
			var offset int64
			offset, s.Size = stripe(send.From.Size, unit, j, len(links))
			if s.Size > 0 {
				s.From = l.port.windows[send.From.Window].Local(send.From.Offset + offset)
				s.To = l.far.Windows[send.To.Window].Add(send.To.Offset + offset)
			}
			w.batch.Add(l.queue, s, send.Peer)
		}
	}
	return w.progress()
}

func (w *writer) Poll(round *transport.Round) (bool, error) {
	err := w.progress()
	done := w.batch.Done()
	for i := range round.Receives {
		if r := &round.Receives[i]; !r.Arrived && len(w.links[r.Peer]) > 0 {
			r.Arrived = w.signalled(w.links[r.Peer], round)
			done = done && r.Arrived
		}
	}
	return done, err
}

// An immediate must have room for every channel, or this does not compile.
const _ = uint(verbs.Channels - transport.Channels)

// immediate returns 0 on a ring, where packets stay in order and a signal cannot overtake its data.
func (w *writer) immediate(round *transport.Round) uint32 {
	if w.Ring {
		return 0
	}
	return verbs.Immediate(round.Channel(), round.Stamp())
}

// signalled checks every link, as each signal covers only its own stripe. The stamp is cheap to read and
// says when to poll, and the immediate says that the data is there.
func (w *writer) signalled(links []link, round *transport.Round) bool {
	immediate := w.immediate(round)
	for i := range links {
		if atomic.LoadUint64(&links[i].signals[round.Channel()]) != round.Stamp() {
			return false
		}
		if immediate != 0 && !links[i].queue.Received(immediate) {
			return false
		}
	}
	return true
}

func (w *writer) progress() error {
	peer := w.batch.Progress()
	if peer < 0 {
		return nil
	}
	for i := range w.links[peer] {
		l := &w.links[peer][i]
		if l.failure == nil && l.queue.Err() != nil {
			l.failure = &transport.PeerError{Peer: peer, Err: w.explain(l, peer)}
		}
		if l.failure != nil {
			return l.failure
		}
	}
	return nil
}

func (w *writer) explain(l *link, peer int) error {
	err := fmt.Errorf("write from %s (%s) to %s (%s) of rank %d: %w", l.Device, l.port.GID.Addr, l.far.Device, l.far.Queue.GID, peer, l.queue.Err())
	switch {
	case !errors.Is(err, verbs.RetriesExceeded):
		return err
	case l.FlowLabel == verbs.RelayedFlowLabel:
		return fmt.Errorf("%w; a cable, or the forwarding on the way, has failed: --mode=ring tells which", err)
	case w.onlyRailsWork(l, func(l *link) bool { return l.queue.Acknowledged() }):
		return l.explainRails(err)
	case w.crossesRails(l) && w.OnNode != nil && w.OnNode(peer) && l.queue.PKey == 0:
		return fmt.Errorf("%w; check the link, or if the fabric is rail-only, keep to one rail with --nic=%s", err, l.Device)
	case l.queue.PKey != 0:
		return fmt.Errorf("%w; check the link, and that the two ports can reach each other with P_Key %#04x", err, l.queue.PKey)
	}
	return fmt.Errorf("%w; check the link, and that the two ports can reach each other", err)
}
