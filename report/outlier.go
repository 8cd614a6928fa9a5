package report

import (
	"fmt"
	"slices"
)

// BulkSize and larger messages are judged by bandwidth, and the rest by latency.
const BulkSize = 16 << 10

const (
	// leastExcessMicros is about what another switch or socket on the way adds.
	leastExcessMicros = 2
	// stallsAllowed is how often a message may have to wait for a rank's turn on its core.
	stallsAllowed = 3
)

// A fellowship is what paths must share to be compared.
type fellowship struct {
	size       int64
	hops       int
	insideNode bool
}

// MarkOutliers sets Outlier on each path that is far slower than its fellows:
// those with the same size and hops that also stay inside a node, or also leave
// one. Paths, Ranks and Degraded must be filled in.
//
// A path at its best is set beside the median fellow as it typically is. Noise
// only adds time, so it hides outliers and does not make them.
func (r *Record) MarkOutliers() {
	groups := map[fellowship][]*Path{}
	for i := range r.Paths {
		if p := &r.Paths[i]; p.Status == StatusOK && p.typicalMicros() > 0 {
			key := fellowship{p.Size, p.Hops, r.Ranks[p.From].Host == r.Ranks[p.To].Host}
			groups[key] = append(groups[key], p)
		}
	}
	for key, paths := range groups {
		times := make([]float64, len(paths))
		for i, p := range paths {
			times[i] = p.typicalMicros()
		}
		// The better of two middle values, so that one fellow is enough.
		slices.Sort(times)
		usual := times[(len(times)-1)/2]
		for _, p := range paths {
			if FarSlower(p.bestMicros(), usual, p.StallMicros, key.insideNode || len(r.Degraded) > 0) {
				p.Outlier = p.contrast(usual)
			}
		}
	}
}

// FarSlower is the rule for a path's best time, given its fellows' usual time and
// its ranks' stalls, in microseconds. It catches a link at half of its rate,
// unless it is to be lenient: as where caches, sockets or shared cores differ.
func FarSlower(best, usual, stall float64, lenient bool) bool {
	factor := 1.5
	if lenient {
		factor = 3
	}
	return best-stallsAllowed*stall > max(factor*usual, usual+leastExcessMicros)
}

// typicalMicros is a message's time one way, or 0 if it was not measured.
func (p *Path) typicalMicros() float64 {
	switch {
	case p.Size >= BulkSize && p.GbitPerSecond > 0:
		return p.overGbit(p.GbitPerSecond)
	case p.Size < BulkSize && p.LatencyMicros != nil:
		return p.LatencyMicros.P50
	}
	return 0
}

func (p *Path) bestMicros() float64 {
	if p.Size < BulkSize {
		return p.LatencyMicros.Min
	}
	return p.overGbit(max(p.GbitPerSecond, p.PeakGbitPerSecond))
}

// overGbit turns Gbit/s into a message's microseconds, and those back again.
func (p *Path) overGbit(value float64) float64 { return 8 * float64(p.Size) / 1000 / value }

func (p *Path) contrast(usualMicros float64) string {
	if p.Size < BulkSize {
		return fmt.Sprintf("latency is %s us, against its fellows' %s", short(p.LatencyMicros.P50), short(usualMicros))
	}
	return fmt.Sprintf("bandwidth is %s Gbit/s, against its fellows' %s", short(p.GbitPerSecond), short(p.overGbit(usualMicros)))
}

// short gives three significant digits, and no exponent for large values.
func short(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
