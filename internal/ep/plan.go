package ep

import (
	"encoding/binary"
	"slices"

	"epbench/internal/device"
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

// A load is the picks that go to one place, and the rows that carry them.
type load struct{ Picks, Rows int64 }

// A Plan is a rank's routings, and the room that they need on each rank.
type Plan struct {
	// Protocol is LL, unless it is set before New. All ranks have the same.
	Protocol Protocol

	group  transport.Group
	work   workload.Workload
	layout device.Layout
	pool   []workload.Routing
	owner  []int32 // by expert
	// By routing and destination, with a row for each token, as HT needs.
	loads [][]load
	// The most that any routing sends to, and brings from, each rank.
	mostOut, mostIn []load
	comebacks       []int // see NewElasticPlan
}

// NewPlan draws the routings. All ranks call it together.
func NewPlan(group transport.Group, work workload.Workload, dtype device.DType) (*Plan, error) {
	p, err := drawPlan(group, work, dtype)
	if err != nil {
		return nil, err
	}
	p.mostIn, err = Alltoall(group, p.mostOut)
	return p, err
}

// drawPlan leaves out what peers will send.
func drawPlan(group transport.Group, work workload.Workload, dtype device.DType) (*Plan, error) {
	p := &Plan{
		Protocol: LL,
		group:    group,
		work:     work,
		layout:   device.NewLayout(dtype, work.Hidden),
		owner:    make([]int32, work.Experts),
		mostOut:  make([]load, group.Size()),
	}
	for expert := range p.owner {
		p.owner[expert] = int32(work.Owner(expert))
	}
	ranks := make([]int, group.Size())
	for rank := range ranks {
		ranks[rank] = rank
	}
	for index := range work.PoolSize() {
		routing := work.Route(group.Rank(), index)
		loads := p.count(routing.Picks, ranks)
		for rank, l := range loads {
			p.mostOut[rank] = load{max(p.mostOut[rank].Picks, l.Picks), max(p.mostOut[rank].Rows, l.Rows)}
		}
		p.pool, p.loads = append(p.pool, routing), append(p.loads, loads)
		if err := group.Working(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// count gives the picks for each place, and the tokens among them. A rank whose
// place is negative gets none.
func (p *Plan) count(picks []int32, placeOf []int) []load {
	places := slices.Max(placeOf) + 1
	loads, seenUntil := make([]load, places), make([]int, places)
	for end := p.work.TopK; end <= len(picks); end += p.work.TopK {
		for _, expert := range picks[end-p.work.TopK : end] {
			if expert == workload.Dropped {
				continue
			}
			if place := placeOf[p.owner[expert]]; place >= 0 {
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

// carried is a load as the protocol moves it.
func (p *Plan) carried(l load) load {
	if p.Protocol != HT {
		l.Rows = l.Picks
	}
	return l
}

func (p *Plan) tokens() int { return p.work.Tokens[p.group.Rank()] }

// countsSize is the room for counts at the head of each slab on a rank.
func (p *Plan) countsSize(rank int) int64 {
	_, experts := p.work.ExpertsOf(rank)
	return device.AlignUp(4*int64(experts), 64)
}

// Alltoall gives each rank its element of parts, and returns theirs for this one.
func Alltoall[T any](group transport.Group, parts []T) ([]T, error) {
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
