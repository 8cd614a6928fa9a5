// Package nixl is the transport over NIXL: one-sided writes that the host
// starts, each followed by a notification that is its signal.
package nixl

import (
	"encoding/binary"
	"errors"
	"fmt"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/nixl"
)

// Options say how a rank uses NIXL.
type Options struct {
	Backend nixl.Backend
	Etcd    *nixl.Etcd // nil to exchange metadata through the job
	GPU     int        // the ordinal of the device that holds GPU memory
	// NeverBlock is for runs that would mask a rank stuck in connecting.
	NeverBlock bool
}

type writer struct {
	transport.Env
	Options
	agent     *nixl.Agent
	published bool

	carries []bool
	windows []nixl.Address
	remote  [][]nixl.Address             // by peer and window
	stamps  [][transport.Channels]uint64 // the latest, by peer
	writes  []nixl.Write
}

// Open starts an agent.
func Open(env transport.Env, options Options) (transport.Transport, error) {
	library, err := nixl.Open()
	if err != nil {
		return nil, err
	}
	agent, err := library.NewAgent(nixl.Config{Rank: env.Group.Rank(), Backend: options.Backend, Etcd: options.Etcd, NeverBlock: options.NeverBlock})
	if err != nil {
		return nil, err
	}
	ranks := env.Group.Size()
	return &writer{
		Env: env, Options: options, agent: agent, carries: env.Carries(),
		remote: make([][]nixl.Address, ranks), stamps: make([][transport.Channels]uint64, ranks),
	}, nil
}

func (w *writer) Register(r transport.Registration) (func() error, error) {
	at := nixl.Address{Ptr: uint64(r.Region.Addr())}
	if r.Region.Kind() == device.GPU {
		at.GPU, at.Ordinal = true, w.GPU
	}
	w.windows = append(w.windows, at)
	if r.Region.Size() == 0 {
		return func() error { return nil }, nil
	}
	return func() error { return w.agent.Deregister(at) }, w.agent.Register(at, r.Region.Size())
}

func (w *writer) Start(round *transport.Round) error {
	var note nixl.Note
	binary.LittleEndian.PutUint64(note[:], round.Stamp())
	note[8] = byte(round.Channel())

	w.writes = w.writes[:0]
	for i := range round.Sends {
		send := round.Sends[i]
		if !w.carries[send.Peer] {
			continue
		}
		if send.From.Size == 0 {
			// NIXL does not say when a bare notification has left, and one that is
			// still queued when this rank stops polling would hang its peer.
			send.From = transport.Span{Window: transport.SignalWindow, Offset: int64(w.Group.Rank()) * transport.SignalStride, Size: 8}
			send.To = send.From
		}
		w.writes = append(w.writes, nixl.Write{
			Peer:   send.Peer,
			Local:  w.windows[send.From.Window].Add(send.From.Offset),
			Remote: w.remote[send.Peer][send.To.Window].Add(send.To.Offset),
			Size:   send.From.Size, Piece: round.WriteSize, Note: note,
		})
	}
	return blamePeer(w.agent.Post(w.writes))
}

func blamePeer(err error) error {
	if failure, ok := errors.AsType[*nixl.PeerError](err); ok {
		return &transport.PeerError{Peer: failure.Peer, Err: err}
	}
	return err
}

func (w *writer) Poll(round *transport.Round) (bool, error) {
	arrived, unfinished, err := w.agent.Poll()
	for i := range arrived {
		n := &arrived[i]
		channel := int(n.Note[8])
		if n.Peer >= len(w.stamps) || channel >= transport.Channels {
			return false, fmt.Errorf("a notification came from outside this job, calling itself rank %d", n.Peer)
		}
		// A dead rank's last notification may arrive after its replacement's first.
		if stamp := binary.LittleEndian.Uint64(n.Note[:]); !round.Outdates(stamp) {
			w.stamps[n.Peer][channel] = stamp
		}
	}
	if err != nil {
		return false, blamePeer(err)
	}
	done := unfinished == 0
	for i := range round.Receives {
		if r := &round.Receives[i]; !r.Arrived && w.carries[r.Peer] {
			r.Arrived = w.stamps[r.Peer][round.Channel()] == round.Stamp()
			done = done && r.Arrived
		}
	}
	return done, nil
}

func (w *writer) Disconnect() error { return transport.DropAll(w, w.Peers) }

func (w *writer) Drop(peer int) error { return w.agent.Disconnect(peer) }

func (w *writer) Close() error { return w.agent.Close() }
