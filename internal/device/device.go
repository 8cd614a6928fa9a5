// Package device is the interface between an engine and the hardware that holds its buffers and runs its
// kernels.
//
// Callers assume the least: that the host cannot touch a device's memory, and
// that a kernel finishes some time after its launch.
package device

// A Device owns memory and runs kernels on it, in the order of their launch.
// Only the locked thread that opened it may use it.
//
// Scatter, Reduce, Copy, Flush and Sync run inside the clock and allocate
// nothing once they have seen their largest input. They are done with the
// slices they were given when they return.
type Device interface {
	// Alloc returns size bytes aligned to 64, which may be untouched so far.
	// The region says what kind of memory it turned out to be.
	Alloc(size int64, place Placement) (*Region, error)
	// Import maps a region that another rank of this node exported.
	Import(handle []byte) (*Region, error)
	// Write and Read wait for earlier kernels, then copy from and to the host.
	Write(to Ptr, from []byte) error
	Read(to []byte, from Ptr) error

	Scatter(*Scatter) error
	Reduce(*Reduce) error
	Copy([]Copy) error
	// Flush makes what a NIC has written visible to the kernels launched next.
	Flush() error
	// Sync returns once every kernel has finished and peers can see its stores.
	Sync() error
	// EvictCache pushes everything out of the last-level cache, and waits.
	EvictCache() error

	// Close releases the device. Its regions must have been freed.
	Close() error
}

// Placement says who must be able to reach an allocation.
type Placement int

const (
	// Private memory is the device's own, for this rank alone.
	Private Placement = iota
	// Network memory is Private memory that a transport may register with a NIC.
	Network
	// Shared memory is the device's own, and ranks of this node can import it.
	Shared
	// Staging memory is on the host, and kernels reach it too.
	Staging
	// Signals memory is zeroed, and ranks of this node can import it. Kernels
	// may not reach it.
	Signals
)

// Scatter quantises each token once and stores a copy of its packed row at
// each of the token's addresses.
type Scatter struct {
	Layout Layout
	Tokens Ptr   // one wide row a token
	Fanout int   // addresses a token
	Rows   []Ptr // [token][Fanout]; 0 is skipped
	// Source and Stamp go into every row's Label.
	Source, Stamp uint32
	// Copies are made along with the kernel, in no order, which saves a GPU a launch.
	Copies []Copy
}

// Reduce sums each token's wide rows: from 0, in order, acc = fma(row, weight,
// acc), rounded once to BF16. A token with no rows gets zeros.
type Reduce struct {
	Layout  Layout
	Fanout  int
	Rows    []Ptr  // [token][Fanout]; 0 is skipped
	Weights Ptr    // float32, shaped like Rows
	Out     Ptr    // one wide row a token
	Copies  []Copy // as in Scatter
}

// Copy moves bytes between any two places that kernels reach. The entries of a
// list run in no order, so none may write what another reads or writes.
type Copy struct {
	To, From Ptr
	Size     int64
}
