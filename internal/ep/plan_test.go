package ep

import (
	"slices"
	"testing"

	"epbench/internal/device"
	"epbench/internal/workload"
)

func TestFootprintIsNearWhatIsAllocated(t *testing.T) {
	shape := workload.Shape{Tokens: []int{512, 256, 0}, Hidden: 512, TopK: 4, Experts: 16}
	for _, g := range []rig{
		{workload.Workload{Shape: shape}, device.FP8, true, LL},
		{workload.Workload{Shape: shape}, device.FP8, false, LL},
		{workload.Workload{Shape: shape, Drop: 0.4}, device.BF16, false, LL},
		{workload.Workload{Shape: shape}, device.FP8, true, HT},
		{workload.Workload{Shape: shape, Drop: 0.4}, device.BF16, false, HT},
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
			estimate, _ := Footprint(g.work, g.dtype, g.protocol, rank, flow.In, staged)
			if ratio := estimate / float64(r.allocated); ratio < 0.85 || ratio > 1.15 {
				t.Errorf("%+v, rank %d: estimated %.0f bytes, allocated %d", g, rank, estimate, r.allocated)
			}
		}
	}
}

func TestRowBytesAreCountedAsNIXLDoes(t *testing.T) {
	for dtype, want := range map[device.DType]int64{device.FP8: 22_265_856, device.FP8Pow2: 22_265_856, device.BF16: 29_360_128} {
		out, back := (&Plan{layout: device.NewLayout(dtype, 7168)}).RowBytes()
		if got := 128 * 8 * (out + back); got != want {
			t.Errorf("%s: %d bytes a step, want %d", device.DTypeNames[dtype], got, want)
		}
	}
}

func TestPicksSentAreRowsReceived(t *testing.T) {
	g := everyExpert
	g.work.Drop = 0.3
	received := [2][]int64{make([]int64, g.work.PoolSize()), make([]int64, g.work.PoolSize())}
	ranks, err := g.run(t, func(r *testRank) error {
		for range g.work.PoolSize() {
			if err := r.x.Dispatch(); err != nil {
				return err
			}
			received[r.rank][r.x.Routing()] = r.x.RowsReceived()
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for rank := range received {
		for routing, got := range received[rank] {
			if want := ranks[0].x.loads[routing][rank].Picks + ranks[1].x.loads[routing][rank].Picks; got != want {
				t.Errorf("routing %d brought rank %d %d rows, want %d", routing, rank, got, want)
			}
		}
	}
}

func TestASlabsHeadTellsHowMuchWasSent(t *testing.T) {
	for _, protocol := range []Protocol{LL, HT} {
		g := everyExpert.under(protocol)
		g.work.Drop, g.mapped = 0.6, false
		var sent, filled [2][]int64
		if _, err := g.run(t, func(r *testRank) error {
			for range g.work.PoolSize() {
				if err := r.x.Dispatch(); err != nil {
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
