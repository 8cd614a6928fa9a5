// Package transport is the interface between an engine and the network. A Transport moves bytes and
// signals. A Fabric combines transports, owns the memory that they use, and does all the waiting.
package transport

import "epbench/internal/device"

// A Transport carries rounds between this rank and the peers it was opened for.
// Only one thread uses it.
type Transport interface {
	// Register makes a window usable for transfers, until release is called.
	// Windows are registered in order, before connecting.
	Register(Registration) (release func() error, err error)
	// Connect and Disconnect are called by all ranks together. Disconnect also
	// undoes a Connect that failed half way.
	Connect() error
	Disconnect() error

	// Start posts this transport's part of a round as one batch, passing over
	// other transports' peers. Poll marks receives as they arrive, and reports
	// whether all have and all sends are complete. Neither waits or allocates.
	Start(*Round) error
	Poll(*Round) (done bool, err error)

	Close() error
}

// A Mapper is a Transport whose peers' memory kernels can store to and load from.
type Mapper interface {
	// Map returns an address for part of a peer's window, until Disconnect.
	Map(peer int, span Span) (device.Ptr, error)
}

// Env is what a transport is opened with.
type Env struct {
	Group  Group
	Device device.Device
	Peers  []int // the ranks that it carries traffic to, in order
}

// Carries returns, for each rank, whether it is among the Peers.
func (e Env) Carries() []bool {
	carries := make([]bool, e.Group.Size())
	for _, peer := range e.Peers {
		carries[peer] = true
	}
	return carries
}

// A Group is a rank's view of its job. It has slow collectives for set-up, and enforces the timeouts.
type Group interface {
	Rank() int
	Size() int
	// Allgather returns every rank's part. Alltoall takes a part for each rank
	// and returns the part from each.
	Allgather(part []byte) ([][]byte, error)
	Alltoall(parts [][]byte) ([][]byte, error)
	// Working reports that this rank is making progress in a long operation.
	Working() error
	// Waiting reports that this rank is alive but blocked by a peer (-1 if it cannot tell which). The job
	// ends any wait that outlasts its timeout.
	Waiting(peer int) error
}
