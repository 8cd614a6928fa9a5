// Package mpi is the two-sided transport: a message is its own signal. It runs
// in the task that holds MPI, so ranks are numbered as MPI numbers them.
package mpi

import (
	"errors"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/mpi"
)

const (
	// pieceSize keeps each message within MPI's 32-bit counts.
	pieceSize = 1 << 30
	// tagSteps is how many steps have distinct tags, given the 32,768 tags that MPI guarantees.
	tagSteps = 32768 / transport.Channels
)

type messages struct {
	carries []bool
	windows []*device.Region
	batch   *mpi.Batch

	receiveOf  []int // by index in the batch, where receives come first
	piecesLeft []int // by receive
	unfinished int
}

// Open starts the transport on a world that has a task for each rank.
func Open(env transport.Env, world *mpi.World) (transport.Transport, error) {
	if world == nil {
		return nil, errors.New("this process has not initialised MPI")
	}
	return &messages{carries: env.Carries(), batch: world.NewBatch(), piecesLeft: make([]int, env.Group.Size())}, nil
}

func (m *messages) Register(r transport.Registration) (func() error, error) {
	if r.Region.Kind() != device.Host {
		return nil, errors.New("only host memory can be given to MPI")
	}
	m.windows = append(m.windows, r.Region)
	return func() error { return nil }, nil
}

// MPI connected the ranks when it started, and keeps them so.
func (m *messages) Connect() error    { return nil }
func (m *messages) Disconnect() error { return nil }

func (m *messages) Start(round *transport.Round) error {
	tag := int(round.Stamp()%uint64(tagSteps))*transport.Channels + round.Channel()
	m.batch.Reset()
	m.receiveOf = m.receiveOf[:0]
	for i := range round.Receives {
		if r := &round.Receives[i]; m.carries[r.Peer] {
			m.piecesLeft[i] = pieces(r.Into)
			for n := range m.piecesLeft[i] {
				addr, size := m.piece(r.Into, n)
				m.batch.Receive(r.Peer, tag, addr, size)
				m.receiveOf = append(m.receiveOf, i)
			}
		}
	}
	m.unfinished = len(m.receiveOf)
	for i := range round.Sends {
		if s := &round.Sends[i]; m.carries[s.Peer] {
			for n := range pieces(s.To) {
				addr, size := m.piece(s.From, n)
				m.batch.Send(s.Peer, tag, addr, size)
				m.unfinished++
			}
		}
	}
	return m.batch.Start()
}

// pieces counts messages by the destination's size, which both ends know.
func pieces(destination transport.Span) int {
	return max(1, int((destination.Size+pieceSize-1)/pieceSize))
}

// piece is message n of a span, and empty if the span ends before it.
func (m *messages) piece(span transport.Span, n int) (addr uintptr, size int) {
	start := min(int64(n)*pieceSize, span.Size)
	return uintptr(m.windows[span.Window].Addr().Add(span.Offset + start)), int(min(pieceSize, span.Size-start))
}

func (m *messages) Poll(round *transport.Round) (bool, error) {
	if m.unfinished == 0 {
		return true, nil
	}
	finished, err := m.batch.Poll()
	for _, index := range finished {
		if int(index) < len(m.receiveOf) {
			i := m.receiveOf[index]
			m.piecesLeft[i]--
			round.Receives[i].Arrived = m.piecesLeft[i] == 0
		}
	}
	m.unfinished -= len(finished)
	return m.unfinished == 0, err
}

func (m *messages) Close() error {
	m.batch.Free()
	return nil
}
