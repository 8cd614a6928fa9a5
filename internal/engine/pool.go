package engine

import (
	"slices"

	"epbench/internal/device"
	"epbench/internal/lists"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// A Protocol says how often a token travels.
type Protocol string

const (
	// LL sends a row for each pick, and brings back each expert's output.
	LL Protocol = "ll"
	// HT sends a row to each rank that a token picks, and brings back one partial sum.
	HT Protocol = "ht"
)

// A Load is the picks that go to one place, and the rows that carry them.
type Load struct{ Picks, Rows int64 }

// A Pool is the routings that one rank's steps cycle through, and the traffic that they make.
type Pool struct {
	Rank     int
	Work     workload.Workload
	DType    device.DType
	Protocol Protocol
	Routings []workload.Routing
	// Owner is the rank of each expert.
	Owner []int32
	// Loads are by routing and destination. They count a row for each token, as HT sends them.
	Loads [][]Load
}

// DrawPool draws a rank's routings. It needs no other rank.
func DrawPool(group transport.Group, work workload.Workload, dtype device.DType, protocol Protocol) (*Pool, error) {
	p := &Pool{Rank: group.Rank(), Work: work, DType: dtype, Protocol: protocol, Owner: make([]int32, work.Experts)}
	for expert := range p.Owner {
		p.Owner[expert] = int32(work.Owner(expert))
	}
	ranks := lists.Below(group.Size())
	for index := range work.PoolSize() {
		routing := work.Route(p.Rank, index)
		p.Routings = append(p.Routings, routing)
		p.Loads = append(p.Loads, p.Count(routing.Picks, ranks))
		if err := group.Working(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Tokens is the number of this rank's tokens.
func (p *Pool) Tokens() int { return p.Work.Tokens[p.Rank] }

// Count sorts picks into places, such as ranks or nodes. It gives each place's picks,
// and as its rows the distinct tokens among them. A rank whose place is negative gets none.
func (p *Pool) Count(picks []int32, placeOf []int) []Load {
	places := slices.Max(placeOf) + 1
	loads := make([]Load, places)
	seenUntil := make([]int, places)
	for end := p.Work.TopK; end <= len(picks); end += p.Work.TopK {
		for _, expert := range picks[end-p.Work.TopK : end] {
			if expert == workload.Dropped {
				continue
			}
			if place := placeOf[p.Owner[expert]]; place >= 0 {
				loads[place].Picks++
				if seenUntil[place] != end {
					seenUntil[place] = end
					loads[place].Rows++
				}
			}
		}
	}
	return loads
}

// Carried is a load as the protocol moves it.
func (p *Pool) Carried(l Load) Load {
	if p.Protocol != HT {
		l.Rows = l.Picks
	}
	return l
}

// A Volume counts the copies of a rank's tokens in one step.
type Volume struct {
	// These count one for each pick, each distinct (token, rank) and each distinct
	// (token, node), the rank's own included, whatever the protocol moves.
	ByPick, ByRank, ByNode int64
	// These count the rows that do leave the rank, and its node.
	OffRank, OffNode int64
}

// Volume counts a routing, less what the masks leave out.
func (p *Pool) Volume(routing int, nodeOf, masked []int) (v Volume) {
	if slices.Contains(masked, p.Rank) {
		return v
	}
	nodes := slices.Clone(nodeOf)
	for _, rank := range masked {
		nodes[rank] = -1
	}
	for rank, l := range p.Loads[routing] {
		if nodes[rank] < 0 {
			continue
		}
		v.ByPick += l.Picks
		v.ByRank += l.Rows
		if rank != p.Rank {
			v.OffRank += p.Carried(l).Rows
		}
		if nodes[rank] != nodes[p.Rank] {
			v.OffNode += p.Carried(l).Rows
		}
	}
	for _, l := range p.Count(p.Routings[routing].Picks, nodes) {
		v.ByNode += l.Rows
	}
	return v
}

// MeanRowsTo gives the rows that go to each rank in a mean step.
func (p *Pool) MeanRowsTo() []float64 {
	rows := make([]float64, p.Work.Ranks())
	for _, loads := range p.Loads {
		for rank, l := range loads {
			rows[rank] += float64(p.Carried(l).Rows)
		}
	}
	for rank := range rows {
		rows[rank] /= float64(len(p.Loads))
	}
	return rows
}

// RowsDue counts the rows that some sources send to this rank's experts in a routing. It draws their
// routings again, and so does not depend on any engine.
func (p *Pool) RowsDue(routing int, sources []int) (rows int64) {
	for _, source := range sources {
		for _, expert := range p.Work.Route(source, routing).Picks {
			if expert != workload.Dropped && int(p.Owner[expert]) == p.Rank {
				rows++
			}
		}
	}
	return rows
}

// RowBytes is what one copy of a token counts for in each half.
func (p *Pool) RowBytes() (dispatch, combine int64) {
	return p.DType.Format().LogicalBytes(p.Work.Hidden)
}
