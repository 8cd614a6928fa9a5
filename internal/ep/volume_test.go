package ep

import (
	"testing"

	"epbench/internal/workload"
)

func TestVolumeCountsByPickRankAndNode(t *testing.T) {
	// Rank r holds experts 2r and 2r+1. Ranks 0 and 1 share a node, as do 2 and 3.
	nodeOf, picks := []int{0, 0, 1, 1}, []int32{
		0, 1, 2, 4,
		4, 6, 5, 4,
		-1, -1, 3, -1,
	}
	p := &Plan{
		group: &testRank{}, work: workload.Workload{Shape: workload.Shape{TopK: 4}},
		owner: []int32{0, 0, 1, 1, 2, 2, 3, 3}, pool: []workload.Routing{{Picks: picks}},
	}
	p.loads = [][]load{p.count(picks, []int{0, 1, 2, 3})}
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
