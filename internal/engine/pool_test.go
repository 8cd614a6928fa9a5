package engine

import (
	"testing"

	"epbench/internal/device"
	"epbench/internal/workload"
)

func TestVolumeCountsByPickRankAndNode(t *testing.T) {
	// Rank r holds experts 2r and 2r+1. Ranks 0 and 1 share a node, as do 2 and 3.
	nodeOf, picks := []int{0, 0, 1, 1}, []int32{
		0, 1, 2, 4,
		4, 6, 5, 4,
		-1, -1, 3, -1,
	}
	p := &Pool{
		Work:  workload.Workload{Shape: workload.Shape{TopK: 4}},
		Owner: []int32{0, 0, 1, 1, 2, 2, 3, 3}, Routings: []workload.Routing{{Picks: picks}},
	}
	p.Loads = [][]Load{p.Count(picks, []int{0, 1, 2, 3})}
	for _, c := range []struct {
		protocol Protocol
		masked   []int
		want     Volume
	}{
		{LL, nil, Volume{ByPick: 9, ByRank: 6, ByNode: 4, OffRank: 7, OffNode: 5}},
		{HT, nil, Volume{ByPick: 9, ByRank: 6, ByNode: 4, OffRank: 5, OffNode: 3}},
		{HT, []int{2}, Volume{ByPick: 5, ByRank: 4, ByNode: 3, OffRank: 3, OffNode: 1}},
		{LL, []int{0}, Volume{}},
	} {
		p.Protocol = c.protocol
		if got := p.Volume(0, nodeOf, c.masked); got != c.want {
			t.Errorf("%s without ranks %v: got %+v, want %+v", c.protocol, c.masked, got, c.want)
		}
	}
}

func TestRowBytesAreCountedAsNIXLDoes(t *testing.T) {
	for dtype, want := range map[device.DType]int64{device.FP8: 22_265_856, device.FP8Pow2: 22_265_856, device.BF16: 29_360_128} {
		out, back := dtype.Format().LogicalBytes(7168)
		if got := 128 * 8 * (out + back); got != want {
			t.Errorf("%v: %d bytes a step, want %d", dtype, got, want)
		}
	}
}
