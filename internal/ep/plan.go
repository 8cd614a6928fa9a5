package ep

import (
	"encoding/binary"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// A Plan is a rank's routings, and the room that they need on each rank.
type Plan struct {
	group  transport.Group
	work   workload.Workload
	layout device.Layout
	pool   []workload.Routing
	owner  []int32 // by expert
	// The most rows that any routing sends to, and brings from, each rank.
	rowsOut, rowsIn []int64
	// Picks, by routing and destination.
	picksTo [][]int64
}

// NewPlan draws the routings. All ranks call it together.
func NewPlan(group transport.Group, work workload.Workload, dtype device.DType) (*Plan, error) {
	p := &Plan{
		group:   group,
		work:    work,
		layout:  device.NewLayout(dtype, work.Hidden),
		owner:   make([]int32, work.Experts),
		rowsOut: make([]int64, group.Size()),
	}
	for expert := range p.owner {
		p.owner[expert] = int32(work.Owner(expert))
	}
	for index := range work.PoolSize() {
		routing := work.Route(group.Rank(), index)
		picks := make([]int64, group.Size())
		for _, expert := range routing.Picks {
			if expert != workload.Dropped {
				picks[p.owner[expert]]++
			}
		}
		for rank, rows := range picks {
			p.rowsOut[rank] = max(p.rowsOut[rank], rows)
		}
		p.pool, p.picksTo = append(p.pool, routing), append(p.picksTo, picks)
		if err := group.Working(); err != nil {
			return nil, err
		}
	}
	var err error
	p.rowsIn, err = alltoall(group, p.rowsOut)
	return p, err
}

// PicksTo counts the picks that a routing sends to each rank.
func (p *Plan) PicksTo(routing int) []int64 { return p.picksTo[routing] }

// RowBytes is what one pick counts for in each half, as NIXL and DeepEP count.
func (p *Plan) RowBytes() (dispatch, combine int64) {
	combine = 2 * p.layout.Hidden
	if p.layout.DType == device.BF16 {
		return combine, combine
	}
	return p.layout.Hidden + 4*p.layout.Groups() + device.LabelSize, combine
}

// KernelBytes is what each kernel reads and writes in a mean step of this rank.
func (p *Plan) KernelBytes() (scatter, reduce int64) {
	var picks int64
	for _, rows := range slices.Concat(p.picksTo...) {
		picks += rows
	}
	packed, wide := p.RowBytes()
	tokens := int64(p.tokens()) * wide
	return tokens + picks*packed/int64(len(p.pool)), tokens + picks*wide/int64(len(p.pool))
}

func (p *Plan) tokens() int { return p.work.Tokens[p.group.Rank()] }

// countsSize is the room for counts at the head of each slab on a rank.
func (p *Plan) countsSize(rank int) int64 {
	_, experts := p.work.ExpertsOf(rank)
	return device.AlignUp(4*int64(experts), 64)
}

// Footprint estimates the bytes that a rank will hold, without drawing anything:
// in the device's memory, and on the host. It is a float because absurd shapes
// overflow. rowsIn are the picks that it receives, and rowsStaged those of its
// own that go to ranks whose memory it cannot map.
func Footprint(work workload.Workload, dtype device.DType, rank int, rowsIn, rowsStaged float64) (onDevice, onHost float64) {
	layout := device.NewLayout(dtype, work.Hidden)
	packed, wide := float64(layout.PackedStride), float64(layout.WideStride)
	tokens, picks := float64(work.Tokens[rank]), float64(work.Tokens[rank])*float64(work.TopK)

	onDevice = 2*tokens*wide + rowsIn*(transport.Slots*packed+wide) + rowsStaged*(packed+transport.Slots*wide) +
		4*float64(work.PoolSize())*picks
	// The pool, the address tables, and the checker's copy of a routing.
	onHost = picks * (8*float64(work.PoolSize()) + 32)
	return onDevice, onHost
}

// alltoall gives each rank its element of parts, and returns theirs for this one.
func alltoall[T any](group transport.Group, parts []T) ([]T, error) {
	encoded := make([][]byte, len(parts))
	for rank, part := range parts {
		var err error
		if encoded[rank], err = binary.Append(nil, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	encoded, err := group.Alltoall(encoded)
	if err != nil {
		return nil, err
	}
	received := make([]T, len(encoded))
	for rank, part := range encoded {
		if _, err := binary.Decode(part, binary.LittleEndian, &received[rank]); err != nil {
			return nil, err
		}
	}
	return received, nil
}
