package diagnosis

import (
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/device"
	"epbench/internal/quantile"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// bareRoom bounds the memory for each direction. More bytes than that go in
// several rounds, which are too long for their signals to count.
const bareRoom = 32 << 20

// firstBareStep is one that dispatch and combine never reach, since these rounds borrow their lanes.
const firstBareStep = 1 << 37

// Footprint estimates the device's memory that the bare transfer takes: a window
// to send from and one to receive into, each as large as its larger half.
func Footprint(work workload.Workload, flow workload.Flow) float64 {
	const bytesPerChannel = 2
	return 2 * min(flow.OffRank*float64(bytesPerChannel*work.Hidden), bareRoom)
}

// The halves of a step.
const (
	dispatchHalf = iota
	combineHalf
	halves
)

// A bareTransfer moves the off-rank bytes of a mean step, with no counting and
// no kernels. It has buffers of its own, so it owes nothing to the protocol's.
type bareTransfer struct {
	fabric *transport.Fabric
	rounds [halves]transport.Round
	pieces int64           // rounds that make a half
	bytes  [halves][]int64 // to each rank
}

// A barePlace is where a rank takes a peer's bytes, in each half.
type barePlace [halves]transport.Span

// newBareTransfer comes before the fabric connects. All ranks call it together.
func (d *Diagnostician) newBareTransfer() (*bareTransfer, error) {
	b := &bareTransfer{fabric: d.fabric}
	rowsOut := d.meanRowsTo()
	rowsIn, err := transport.Alltoall(d.group, rowsOut)
	if err != nil {
		return nil, err
	}
	// Rows go out packed, and come back wide.
	packed, wide := d.rank.Pool.RowBytes()
	scaled := func(rows []float64, size int64) (bytes []int64, total int64) {
		for _, count := range rows {
			bytes = append(bytes, int64(count*float64(size)))
			total += bytes[len(bytes)-1]
		}
		return bytes, total
	}
	var in [halves][]int64
	var totals [4]int64
	b.bytes[dispatchHalf], totals[0] = scaled(rowsOut, packed)
	b.bytes[combineHalf], totals[1] = scaled(rowsIn, wide)
	in[dispatchHalf], totals[2] = scaled(rowsIn, packed)
	in[combineHalf], totals[3] = scaled(rowsOut, wide)
	most, err := transport.Allgather(d.group, slices.Max(totals[:]))
	if err != nil {
		return nil, err
	}
	b.pieces = slices.Max(most)/bareRoom + 1

	sources, err := b.layOut(b.bytes, device.Private)
	if err != nil {
		return nil, err
	}
	here, err := b.layOut(in, d.fabric.SharedPlacement())
	if err != nil {
		return nil, err
	}
	there, err := transport.Alltoall(d.group, here)
	if err != nil {
		return nil, err
	}
	for half, lane := range [halves]transport.Lane{transport.DispatchLane, transport.CombineLane} {
		round := transport.NewRound(lane, d.group)
		for i := range round.Sends {
			s, r := &round.Sends[i], &round.Receives[i]
			s.From = sources[s.Peer][half]
			s.To = there[s.Peer][half]
			r.Into = here[r.Peer][half]
		}
		round.Step = firstBareStep
		b.rounds[half] = round
	}
	return b, nil
}

// meanRowsTo counts the rows that leave for each rank in a mean step.
func (d *Diagnostician) meanRowsTo() []float64 {
	rows := d.rank.Pool.MeanRowsTo()
	for peer := range rows {
		if !d.rank.Assignment.ExchangesWith(peer) {
			rows[peer] = 0
		}
	}
	return rows
}

// layOut allocates a window that the halves take turns in.
func (b *bareTransfer) layOut(bytes [halves][]int64, placement device.Placement) ([]barePlace, error) {
	places := make([]barePlace, len(bytes[0]))
	var ends [halves]int64
	for half := range halves {
		for peer, size := range bytes[half] {
			places[peer][half] = transport.Span{Offset: ends[half], Size: size / b.pieces}
			ends[half] += device.AlignUp(size/b.pieces, 64)
		}
	}
	window, _, err := b.fabric.Alloc(slices.Max(ends[:]), placement)
	for peer := range places {
		for half := range halves {
			places[peer][half].Window = window
		}
	}
	return places, err
}

// leaveMappedToKernels cuts a half down to what the transport carries in a step,
// in the way that it does.
func (b *bareTransfer) leaveMappedToKernels(half int, writeSize int64) {
	round := &b.rounds[half]
	round.WriteSize = writeSize
	for i := range round.Sends {
		if s := &round.Sends[i]; b.fabric.Maps(s.Peer) {
			s.From.Size = 0
			s.To.Size = 0
		}
		if r := &round.Receives[i]; b.fabric.Maps(r.Peer) {
			r.Into.Size = 0
		}
	}
}

// time gives a half's median, after one try that takes the page faults. Ranks
// start each together, as lineUp lets them.
func (b *bareTransfer) time(half, samples int, lineUp func() error) (time.Duration, error) {
	times, round := make([]time.Duration, 1+samples), &b.rounds[half]
	for i := range times {
		if err := lineUp(); err != nil {
			return 0, err
		}
		start := clock.Now()
		for range b.pieces {
			round.Step++
			if err := b.fabric.Exchange(round); err != nil {
				return 0, err
			}
		}
		times[i] = clock.Now() - start
	}
	return quantile.Median(times[1:]), nil
}
