package builtin

import (
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// A Plan is the room that a rank's routings need on each rank.
type Plan struct {
	group  transport.Group
	pool   *engine.Pool
	work   workload.Workload
	layout device.Layout
	// These are the most that any routing sends to, and brings from, each rank.
	mostOut, mostIn []engine.Load
	rejoins         []int // see NewElasticPlan
	// pinned keeps the rows that a transport carries in pinned host memory, where kernels
	// and a NIC both reach them, so that they need no staging.
	pinned bool
}

// NewPlan has the ranks tell each other what room they need. All ranks call it together.
func NewPlan(group transport.Group, pool *engine.Pool) (p *Plan, err error) {
	p = planSends(group, pool)
	p.mostIn, err = transport.Alltoall(group, p.mostOut)
	return p, err
}

// planSends returns a Plan that has only the room for this rank's own sends.
func planSends(group transport.Group, pool *engine.Pool) *Plan {
	p := &Plan{
		group: group, pool: pool, work: pool.Work,
		layout:  device.NewLayout(pool.DType, pool.Work.Hidden),
		mostOut: make([]engine.Load, group.Size()),
	}
	for _, loads := range pool.Loads {
		for rank, l := range loads {
			p.mostOut[rank] = larger(p.mostOut[rank], l)
		}
	}
	return p
}

func larger(a, b engine.Load) engine.Load {
	return engine.Load{Picks: max(a.Picks, b.Picks), Rows: max(a.Rows, b.Rows)}
}

func (p *Plan) isHT() bool { return p.pool.Protocol == engine.HT }

// countsSize is the room for counts at the head of each slab on a rank.
func (p *Plan) countsSize(rank int) int64 {
	_, experts := p.work.ExpertsOf(rank)
	return device.AlignUp(4*int64(experts), 64)
}
