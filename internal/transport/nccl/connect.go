package nccl

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// heartbeat is how often a rank that waits for NCCL shows that it is alive.
const heartbeat = time.Millisecond

// Connect makes a communicator over the whole group, whichever ranks are peers.
func (m *messages) Connect() error {
	if err := m.checkRanks(); err != nil {
		return err
	}
	id, err := m.shareID()
	if err != nil {
		return err
	}
	rank, ranks := m.group.Rank(), m.group.Size()
	var comm *communicator
	err = m.await(func() (err error) {
		comm, err = join(id, rank, ranks)
		return err
	})
	if err != nil {
		return err
	}
	return m.warmUpConnections(comm)
}

// warmUpConnections exchanges a message with every peer. NCCL connects two ranks inside the first group
// that names them, which would otherwise block Start.
func (m *messages) warmUpConnections(comm *communicator) error {
	var warmUp batch
	for _, peer := range m.peers {
		m.notes.send(&warmUp, peer)
		m.notes.receive(&warmUp, peer)
	}
	stream := m.device.Stream()
	err := m.await(func() error { return comm.post(warmUp, stream) })
	if errors.As(err, new(abandonedError)) {
		return err
	}
	m.comm, m.phase = comm, movingPayloads
	for ; err == nil; err = m.group.Waiting(-1) {
		finished, err := m.finished()
		if err != nil {
			return err
		}
		if finished {
			m.phase = idle
			return nil
		}
		time.Sleep(heartbeat)
	}
	return err
}

// checkRanks gives every rank the same clear error for a job that NCCL would reject obscurely, or hang on.
func (m *messages) checkRanks() error {
	parts, err := m.group.Allgather([]byte(m.version + " " + m.device.GPU().UUID))
	if err != nil {
		return err
	}
	firstVersion, _, _ := strings.Cut(string(parts[0]), " ")
	owners := make(map[string]int)
	for rank, part := range parts {
		version, uuid, _ := strings.Cut(string(part), " ")
		if owner, taken := owners[uuid]; taken {
			return fmt.Errorf("ranks %d and %d share %s, and NCCL needs a GPU for each rank; run fewer ranks on that node, or choose another --transport", owner, rank, uuid)
		}
		owners[uuid] = rank
		if version != firstVersion {
			return fmt.Errorf("rank 0 has NCCL %s and rank %d has %s; point %s at one version on all nodes", firstVersion, rank, version, libraryVariable)
		}
	}
	return nil
}

// shareID broadcasts rank 0's new id, followed by its error if it had one, so that no rank waits for a
// communicator that will not be made.
func (m *messages) shareID() (uniqueID, error) {
	var part []byte
	if m.group.Rank() == 0 {
		id, err := newUniqueID()
		part = id[:]
		if err != nil {
			part = append(part, err.Error()...)
		}
	}
	parts, err := m.group.Allgather(part)
	if err != nil {
		return uniqueID{}, err
	}
	if failure := parts[0][len(uniqueID{}):]; len(failure) > 0 {
		return uniqueID{}, fmt.Errorf("on rank 0: %s; check NCCL_SOCKET_IFNAME", failure)
	}
	return uniqueID(parts[0]), nil
}

// Disconnect aborts an unfinished round, which frees the stream.
func (m *messages) Disconnect() error {
	if m.comm == nil {
		return nil
	}
	comm, unfinished := m.comm, m.phase != idle
	m.comm, m.phase = nil, idle
	if !unfinished && comm.health() == nil {
		return m.await(comm.destroy)
	}
	if err := m.await(comm.abort); !errors.As(err, new(abandonedError)) {
		return err
	}
	// The group's error has ended the round already. An abort stops the kernels
	// before it waits for any peer, and that much must happen before memory is freed.
	for {
		if stopped, err := m.device.Idle(); stopped || err != nil {
			return err
		}
		time.Sleep(heartbeat)
	}
}

// An abandonedError is the group's reason for giving up on a call. NCCL cannot
// interrupt one, so it keeps its thread and its communicator until the rank exits.
type abandonedError struct{ error }

func (e abandonedError) Unwrap() error { return e.error }

// await runs a call that blocks on other ranks in another thread, so that this rank can keep reporting
// that it is alive.
func (m *messages) await(call func() error) error {
	gpu, result := m.device.GPU(), make(chan error, 1)
	go func() { result <- gpu.WithContext(call) }()

	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case err := <-result:
			return err
		case <-ticker.C:
			if err := m.group.Waiting(-1); err != nil {
				return abandonedError{err}
			}
		}
	}
}
