package report

import (
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/quantile"
)

// BulkSize and larger messages are judged by bandwidth, and the rest by latency.
const BulkSize = 16 << 10

const (
	// leastExcessMicros is about what another switch or socket on the way adds.
	leastExcessMicros = 2
	// stallsAllowed is how often a message may have to wait for a rank's turn on its core.
	stallsAllowed = 3
)

// A pathClass is what paths must share to be compared.
type pathClass struct {
	size                     int64
	hops                     int
	insideNode, insideDomain bool
}

// MarkOutliers sets Outlier on each path that is far slower than comparable ones:
// those with the same size and hops that also stay inside a node, or also leave
// one. Paths, Ranks and Degraded must be filled in.
//
// A path at its best is set beside the others as they typically are. Noise only adds time,
// so it hides outliers and does not make them. Inconclusive says where it may have.
func (r *Record) MarkOutliers() {
	classes := map[pathClass][]*Path{}
	var largest int64
	for i := range r.Paths {
		if p := &r.Paths[i]; p.Status == StatusOK && p.typicalMicros() > 0 {
			class := r.classOf(p)
			classes[class] = append(classes[class], p)
			largest = max(largest, p.Size)
		}
	}
	var noisy, all int
	for class, paths := range classes {
		usual := r.referenceMicros(class, paths)
		lenient := class.insideNode || len(r.Degraded) > 0
		for _, p := range paths {
			slow := FarSlower(p.bestMicros(), usual, p.StallMicros, lenient)
			if slow {
				p.Outlier = p.contrast(usual)
			}
			if p.Size == largest {
				all++
				// Either the path is mostly slow, or stalls may have set the pace of the paths that it is held to.
				if !slow && (FarSlower(p.typicalMicros(), usual, 0, lenient) || p.StallMicros > usual/2) {
					noisy++
				}
			}
		}
	}
	if noisy > 0 {
		r.Inconclusive = lists.AppendNew(r.Inconclusive, fmt.Sprintf("%d of %d paths were too noisy to judge", noisy, all))
	}
}

func (r *Record) classOf(p *Path) pathClass {
	from, to := &r.Ranks[p.From], &r.Ranks[p.To]
	class := pathClass{size: p.Size, hops: p.Hops, insideNode: from.Host == to.Host}
	if from.GPUInfo != nil && to.GPUInfo != nil && from.GPUInfo.NVLinkDomain != "" {
		class.insideDomain = from.GPUInfo.NVLinkDomain == to.GPUInfo.NVLinkDomain
	}
	return class
}

// referenceMicros is what a good path takes. Between nodes that is not the median, since 2 slow nodes of 4
// slow 10 paths of 12. Inside a node it is, as a few pairs may share a cache or a bridge. A ring
// keeps the median too, because its paths are also held to their ports' rates.
func (r *Record) referenceMicros(class pathClass, paths []*Path) float64 {
	times := make([]float64, len(paths))
	for i, p := range paths {
		times[i] = p.typicalMicros()
	}
	slices.Sort(times)
	median, fast := quantile.OfSorted(times, 0.5), quantile.OfSorted(times, 0.1)
	switch {
	case class.insideNode || r.Mode == ringMode:
		return median
	// Nodes on one switch have about half of the others' latency, and ranks that share cores are fast by luck.
	case class.size < BulkSize || len(r.Degraded) > 0:
		return min(median, 2*fast)
	}
	return fast
}

// FarSlower is the rule for a path's best time, given comparable paths' usual time and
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
		return fmt.Sprintf("latency is %s us, against a good path's %s", short(p.LatencyMicros.P50), short(usualMicros))
	}
	return fmt.Sprintf("bandwidth is %s Gbit/s, against a good path's %s", short(p.GbitPerSecond), short(p.overGbit(usualMicros)))
}

// short gives three significant digits, and no exponent for large values.
func short(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
