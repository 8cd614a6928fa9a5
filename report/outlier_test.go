package report

import (
	"fmt"
	"slices"
	"testing"
)

// mesh has every path between ranks on these hosts, at 10 us and 100 Gbit/s.
func mesh(size int64, hosts ...string) *Record {
	r := &Record{Mode: "pairs", Status: StatusOK, World: World{Ranks: len(hosts)}}
	for from, host := range hosts {
		r.Ranks = append(r.Ranks, Rank{Rank: from, Host: host})
		for to := range hosts {
			if to != from {
				r.Paths = append(r.Paths, Path{
					From: from, To: to, Hops: 1, Size: size, Status: StatusOK,
					LatencyMicros: &Summary{Min: 9, P50: 10}, GbitPerSecond: 100,
				})
			}
		}
	}
	return r
}

func TestOutliersAreFarFromTheirFellowsAtTheirBest(t *testing.T) {
	const bulk, small = 1 << 20, 8
	halved := "1>0 bandwidth is 52 Gbit/s, against a good path's 100"
	for name, c := range map[string]struct {
		record *Record
		change func(*Path) // of the path from 1 to 0
		want   []string
	}{
		"half the rate":     {mesh(bulk, "a", "b", "c"), func(p *Path) { p.GbitPerSecond = 52 }, []string{halved}},
		"two ranks":         {mesh(bulk, "a", "b"), func(p *Path) { p.GbitPerSecond = 52 }, []string{halved}},
		"a little slower":   {mesh(bulk, "a", "b"), func(p *Path) { p.GbitPerSecond = 80 }, nil},
		"fast at its best":  {mesh(bulk, "a", "b"), func(p *Path) { p.GbitPerSecond, p.PeakGbitPerSecond = 10, 90 }, nil},
		"stalled":           {mesh(bulk, "a", "b"), func(p *Path) { p.GbitPerSecond, p.StallMicros = 10, 500 }, nil},
		"inside a node":     {mesh(bulk, "a", "a"), func(p *Path) { p.GbitPerSecond = 52 }, nil},
		"further away":      {mesh(bulk, "a", "b", "c"), func(p *Path) { p.GbitPerSecond, p.Hops = 10, 2 }, nil},
		"failed":            {mesh(bulk, "a", "b"), func(p *Path) { p.GbitPerSecond, p.Status = 10, "wrong data" }, nil},
		"latency, at times": {mesh(small, "a", "b"), func(p *Path) { p.LatencyMicros.P50 = 900 }, nil},
		"latency, always": {
			mesh(small, "a", "b"), func(p *Path) { p.LatencyMicros = &Summary{Min: 30, P50: 31} },
			[]string{"1>0 latency is 31 us, against a good path's 10"},
		},
	} {
		c.change(&c.record.Paths[len(c.record.Ranks)-1])
		if got := outliersOf(c.record); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPathsBetweenNodesAreNotHeldToThoseInside(t *testing.T) {
	r := mesh(1<<20, "a", "a", "a", "a", "a", "b")
	for i, p := range r.Paths {
		if p.From == 5 || p.To == 5 {
			r.Paths[i].GbitPerSecond = 5
		}
	}
	if got := outliersOf(r); got != nil {
		t.Errorf("got %q", got)
	}
}

func outliersOf(r *Record) (marked []string) {
	r.MarkOutliers()
	for _, p := range r.Paths {
		if p.Outlier != "" {
			marked = append(marked, fmt.Sprintf("%d>%d %s", p.From, p.To, p.Outlier))
		}
	}
	return marked
}
