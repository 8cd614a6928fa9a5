package builtin

import (
	"errors"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// An Exchange is one rank's side of dispatch and combine. All ranks call the
// same halves in the same order. Neither half allocates.
type Exchange struct {
	*Plan
	rank   int
	device device.Device
	fabric *transport.Fabric
	peers  []peer

	windows                  [windowCount]*device.Region
	input, combined, weights *device.Region
	countsOut, countsIn      *device.Region // int32, by expert and by [source][local expert]
	places, pinnedPlaces     int64          // for outputs, in their own window and in the outbox

	// headsDue says that the latest dispatch's counts have not been brought to the host yet.
	headsDue bool

	routing   int          // of the latest dispatch
	nextPlace []int32      // by expert, while picks are being placed
	placed    []int32      // by pick: its place, sorted by expert, among those for its rank
	rows      []device.Ptr // by pick: what the next kernel stores to or loads from
	copies    []device.Copy
	rowCopy   []byte // room for ReadRow

	// For HT.
	tablesOut, tablesIn, weightsIn *device.Region
	destinations                   []destination // [token][TopK], sorted
	terms                          []device.Ptr  // [partial sum][TopK]

	scatter                     device.Scatter
	reduce, partial             device.Reduce
	dispatchRound, combineRound transport.Round
}

// New allocates and registers a rank's buffers, on a fabric that has no windows
// of anyone else's. Connect comes next.
func New(plan *Plan, dev device.Device, fabric *transport.Fabric) (*Exchange, error) {
	picks := plan.pool.Tokens() * plan.work.TopK
	x := &Exchange{
		Plan:          plan,
		rank:          plan.group.Rank(),
		device:        dev,
		fabric:        fabric,
		peers:         make([]peer, plan.group.Size()),
		nextPlace:     make([]int32, plan.work.Experts),
		placed:        make([]int32, picks),
		rows:          make([]device.Ptr, picks),
		copies:        make([]device.Copy, 0, 3*plan.group.Size()),
		dispatchRound: transport.NewRound(transport.DispatchLane, plan.group),
		combineRound:  transport.NewRound(transport.CombineLane, plan.group),
	}
	if err := x.allocate(); err != nil {
		return nil, errors.Join(err, x.Free())
	}
	x.scatter = device.Scatter{Layout: x.layout.ForScatter(), Tokens: x.input.Addr(), Fanout: x.work.TopK, Rows: x.rows, Source: uint32(x.rank)}
	x.reduce = device.Reduce{Layout: x.layout, Out: x.combined.Addr(), Fanout: x.work.TopK, Rows: x.rows, Weights: x.weightsOf(0)}
	x.partial = device.Reduce{Layout: x.layout, Fanout: x.work.TopK}
	x.dispatchRound.Filled = x.filled
	return x, nil
}

// SetRowsPerWrite has the network carry rows in writes of that many, or all of
// a peer's in one if it is 0.
func (x *Exchange) SetRowsPerWrite(rows int) {
	x.dispatchRound.WriteSize = int64(rows) * x.layout.PackedStride
	x.combineRound.WriteSize = int64(rows) * x.layout.WideStride
}

// Barrier returns once every rank that is not masked has called it.
func (x *Exchange) Barrier() error { return x.fabric.Barrier() }

// RowsReceived counts the rows that the latest dispatch gave this rank's experts.
// Under HT one row that travelled may be several of them.
func (x *Exchange) RowsReceived() (rows int64, err error) {
	if err := x.fetchHeads(); err != nil {
		return 0, err
	}
	for rank := range x.peers {
		rows += x.peers[rank].in.Picks
	}
	return rows, nil
}

// usesNetwork says whether a transport, and not a kernel, carries the rows of any peer that is not masked.
func (x *Exchange) usesNetwork() bool {
	for rank := range x.peers {
		if !x.peers[rank].mapped && !x.fabric.Masked(rank) {
			return true
		}
	}
	return false
}

// exchange carries out a round, and makes what a NIC has written visible to kernels.
func (x *Exchange) exchange(round *transport.Round) error {
	if err := x.fabric.Exchange(round); err != nil {
		return err
	}
	if x.pinned || !x.usesNetwork() {
		return nil
	}
	return x.device.Flush()
}

// countsFrom is the number of rows that a source sent to each local expert.
func (x *Exchange) countsFrom(source int) []int32 {
	experts := x.peers[x.rank].experts
	return int32s(x.countsIn)[source*experts:][:experts]
}
