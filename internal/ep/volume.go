package ep

import (
	"slices"

	"epbench/internal/device"
)

// A Volume counts the copies of a rank's tokens in one step.
type Volume struct {
	// One for each pick, each distinct (token, rank) and each distinct (token,
	// node), the rank's own included, whatever the protocol moves.
	ByPick, ByRank, ByNode int64
	// The rows that do leave the rank, and its node.
	OffRank, OffNode int64
}

// Volume counts a routing, less what the masks leave out.
func (p *Plan) Volume(routing int, nodeOf, masked []int) (v Volume) {
	self := p.group.Rank()
	if slices.Contains(masked, self) {
		return v
	}
	nodes := slices.Clone(nodeOf)
	for _, rank := range masked {
		nodes[rank] = -1
	}
	for rank, l := range p.loads[routing] {
		if nodes[rank] < 0 {
			continue
		}
		v.ByPick += l.Picks
		v.ByRank += l.Rows
		if rank != self {
			v.OffRank += p.carried(l).Rows
		}
		if nodes[rank] != nodes[self] {
			v.OffNode += p.carried(l).Rows
		}
	}
	for _, l := range p.count(p.pool[routing].Picks, nodes) {
		v.ByNode += l.Rows
	}
	return v
}

// RowsTo counts the rows that a routing sends to each rank.
func (p *Plan) RowsTo(routing int) (rows []int64) {
	for _, l := range p.loads[routing] {
		rows = append(rows, p.carried(l).Rows)
	}
	return rows
}

// RowBytes is what one copy counts for in each half, as NIXL and DeepEP count.
func (p *Plan) RowBytes() (dispatch, combine int64) {
	combine = 2 * p.layout.Hidden
	if p.layout.DType == device.BF16 {
		return combine, combine
	}
	return p.layout.Hidden + 4*p.layout.Groups() + device.LabelSize, combine
}

// KernelBytes is what the scatter and the last reduce read and write in a mean
// step of this rank.
func (p *Plan) KernelBytes(masked []int) (scatter, reduce int64) {
	var rows int64
	for routing := range p.pool {
		for rank, count := range p.RowsTo(routing) {
			if !slices.Contains(masked, rank) {
				rows += count
			}
		}
	}
	packed, wide := p.RowBytes()
	tokens := int64(p.tokens()) * wide
	return tokens + rows*packed/int64(len(p.pool)), tokens + rows*wide/int64(len(p.pool))
}
