package nccl

import (
	"errors"
	"fmt"

	"epbench/internal/transport"
)

// A phase says which of this transport's operations is on the stream.
type phase int

const (
	idle phase = iota
	movingSizes
	movingPayloads
)

// sizesFirst reports whether receivers know only how much room they have. NCCL
// hangs or damages data unless both ends name the same size.
func sizesFirst(round *transport.Round) bool { return round.Lane == transport.DispatchLane }

func (m *messages) Start(round *transport.Round) error {
	if m.comm == nil || m.phase != idle {
		return errors.New("NCCL is not connected, or a round is unfinished; connect again")
	}
	if err := m.checkRound(round); err != nil {
		return err
	}
	if sizesFirst(round) {
		return m.postSizes(round)
	}
	return m.postPayloads(round)
}

func (m *messages) checkRound(round *transport.Round) error {
	for i := range round.Sends {
		s := &round.Sends[i]
		if !m.carries[s.Peer] {
			continue
		}
		if s.From.Size > s.To.Size || s.From.Size < s.To.Size && !sizesFirst(round) {
			return fmt.Errorf("%d bytes are to go to rank %d, which expects %d", s.From.Size, s.Peer, s.To.Size)
		}
		if err := m.check(s.From); err != nil {
			return err
		}
	}
	for i := range round.Receives {
		if r := &round.Receives[i]; m.carries[r.Peer] {
			if err := m.check(r.Into); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *messages) postSizes(round *transport.Round) error {
	m.batch = m.batch[:0]
	for i := range round.Sends {
		if s := &round.Sends[i]; m.carries[s.Peer] {
			m.notes.announce(s.Peer, s.From.Size)
			m.notes.send(&m.batch, s.Peer)
		}
	}
	for i := range round.Receives {
		if r := &round.Receives[i]; m.carries[r.Peer] {
			m.notes.receive(&m.batch, r.Peer)
		}
	}
	if len(m.batch) == 0 {
		return nil
	}
	m.phase = movingSizes
	if err := m.device.QueueCopy(m.notes.upload()); err != nil {
		return err
	}
	if err := m.comm.post(m.batch, m.device.Stream()); err != nil {
		return err
	}
	return m.device.QueueCopy(m.notes.download())
}

// postPayloads sends a note in place of an empty payload, which NCCL need not
// wait for. Where the sizes went first, they were the signal.
func (m *messages) postPayloads(round *transport.Round) error {
	m.batch = m.batch[:0]
	for i := range round.Sends {
		switch s := &round.Sends[i]; {
		case !m.carries[s.Peer]:
		case s.From.Size > 0:
			m.batch.send(s.Peer, m.addr(s.From), s.From.Size)
		case !sizesFirst(round):
			m.notes.send(&m.batch, s.Peer)
		}
	}
	for i := range round.Receives {
		r := &round.Receives[i]
		if !m.carries[r.Peer] {
			continue
		}
		size := r.Into.Size
		if sizesFirst(round) {
			size = m.notes.announced(r.Peer)
		}
		switch {
		case size < 0 || size > r.Into.Size:
			return fmt.Errorf("rank %d announces %d bytes, but there is room for %d", r.Peer, size, r.Into.Size)
		case size > 0:
			m.batch.receive(r.Peer, m.addr(r.Into), size)
		case !sizesFirst(round):
			m.notes.receive(&m.batch, r.Peer)
		}
	}
	if len(m.batch) == 0 && m.phase == idle {
		return nil
	}
	m.phase = movingPayloads
	return m.comm.post(m.batch, m.device.Stream())
}

func (m *messages) Poll(round *transport.Round) (bool, error) {
	if m.phase == idle {
		return true, nil
	}
	if finished, err := m.finished(); !finished || err != nil {
		return false, err
	}
	if m.phase == movingSizes {
		return false, m.postPayloads(round)
	}
	for i := range round.Receives {
		if r := &round.Receives[i]; m.carries[r.Peer] {
			r.Arrived = true
		}
	}
	m.phase = idle
	return true, nil
}

// finished checks for NCCL's error after the stream is idle, since a failure also ends the kernels.
func (m *messages) finished() (bool, error) {
	finished, err := m.device.Idle()
	if err != nil {
		return false, err
	}
	return finished, m.comm.health()
}
