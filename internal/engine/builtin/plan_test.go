package builtin

import (
	"slices"
	"testing"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/workload"
)

func TestFootprintIsNearWhatIsAllocated(t *testing.T) {
	shape := workload.Shape{Tokens: []int{512, 256, 0}, Hidden: 512, TopK: 4, Experts: 16}
	for _, g := range []rig{
		{workload.Workload{Shape: shape}, device.FP8, true, engine.LL},
		{workload.Workload{Shape: shape}, device.FP8, false, engine.LL},
		{workload.Workload{Shape: shape, Drop: 0.4}, device.BF16, false, engine.LL},
		{workload.Workload{Shape: shape}, device.FP8, true, engine.HT},
		{workload.Workload{Shape: shape, Drop: 0.4}, device.BF16, false, engine.HT},
	} {
		ranks, err := g.run(t, func(*testRank) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		for rank, r := range ranks {
			flow := g.work.Flows(make([]int, len(ranks)))[rank]
			staged := flow.OffRank
			if g.mapped {
				staged = flow.OffNode
			}
			// Slabs fit the pool's largest routing, and the estimate its mean one.
			shape := engine.Shape{Asked: config.Case{DType: g.dtype, Protocol: string(g.protocol)}, Work: g.work}
			estimate := Footprint(shape, engine.Flow{Rank: rank, In: flow.In, Unmapped: staged}).OnDevice
			if ratio := estimate / float64(r.allocated); ratio < 0.85 || ratio > 1.15 {
				t.Errorf("%+v, rank %d: estimated %.0f bytes, allocated %d", g, rank, estimate, r.allocated)
			}
		}
	}
}

func TestPicksSentAreRowsReceived(t *testing.T) {
	g := everyExpert
	g.work.Drop = 0.3
	received := [2][]int64{make([]int64, g.work.PoolSize()), make([]int64, g.work.PoolSize())}
	ranks, err := g.run(t, func(r *testRank) error {
		for range g.work.PoolSize() {
			if err := r.dispatch(); err != nil {
				return err
			}
			rows, err := r.x.RowsReceived()
			if err != nil {
				return err
			}
			received[r.rank][r.x.routing] = rows
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for rank := range received {
		for routing, got := range received[rank] {
			if want := ranks[0].x.pool.Loads[routing][rank].Picks + ranks[1].x.pool.Loads[routing][rank].Picks; got != want {
				t.Errorf("routing %d brought rank %d %d rows, want %d", routing, rank, got, want)
			}
		}
	}
}

func TestASlabsHeadTellsHowMuchWasSent(t *testing.T) {
	for _, protocol := range []engine.Protocol{engine.LL, engine.HT} {
		g := everyExpert.under(protocol)
		g.work.Drop, g.mapped = 0.6, false
		var sent, filled [2][]int64
		if _, err := g.run(t, func(r *testRank) error {
			for range g.work.PoolSize() {
				if err := r.dispatch(); err != nil {
					return err
				}
				round := &r.x.dispatchRound
				into := round.Receives[0].Into
				sent[r.rank] = append(sent[r.rank], round.Sends[0].From.Size)
				filled[1-r.rank] = append(filled[1-r.rank], round.Filled(1-r.rank, r.x.fabric.Addr(into).HostBytes(into.Size)))
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		for rank := range sent {
			if !slices.Equal(filled[rank], sent[rank]) || slices.Min(sent[rank]) == slices.Max(sent[rank]) {
				t.Errorf("%s: rank %d sent %v bytes, which should vary, and its peer reads %v", protocol, rank, sent[rank], filled[rank])
			}
		}
	}
}

func TestSlabsAndTheirRowsStartALine(t *testing.T) {
	inEachWay(t, func(t *testing.T, g rig) {
		ranks, err := g.run(t, func(*testRank) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		for rank, p := range ranks[0].x.peers {
			starts := []int64{p.headIn, p.headOut, p.outbox.Offset, p.here.Arrivals[0].Offset, p.here.Arrivals[1].Offset, p.here.Returns[1].Offset}
			if slices.ContainsFunc(starts, func(start int64) bool { return start%128 != 0 }) {
				t.Errorf("the slabs for rank %d start at %v", rank, starts)
			}
		}
	})
}
