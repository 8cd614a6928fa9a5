package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/pairs"
	"epbench/internal/quantile"
)

// linkEvidence is a few figures about a rank's links to its peers, however many.
type linkEvidence struct {
	Size int64 // of the messages that timed them
	// ByHops starts with the links that stay inside the node.
	ByHops []linkClass
	// Stall is the longest that the rank was typically off its core, with any peer.
	Stall float64
}

// A linkClass is the links that cross as many cables, and so should be alike.
type linkClass struct {
	// Usual is the median link's microseconds, and Fast the lower quartile's.
	Usual, Fast float64
	Slowest     []probedLink
	// Unlisted counts the other links. If Floor is slow, so are over nine tenths of all.
	Unlisted int
	Floor    probedLink
}

type probedLink struct {
	To int
	quartiles
	// Messages is how many of that size the link carries in a step.
	Messages float64
}

// probeSize is about what one rank sends another in a dispatch. All work it out alike.
func (d *Diagnostician) probeSize() int64 {
	const least, most = 64, 1 << 20
	work := d.rank.Pool.Work
	var tokens float64
	for _, count := range work.Tokens {
		tokens += float64(count)
	}
	packed, _ := d.rank.Pool.RowBytes()
	ranks := float64(d.group.Size())
	return int64(min(max(tokens*float64(work.TopK)*float64(packed)/ranks/ranks, least), most))
}

// probeLinks times each link alone. That cannot be done within a step, because a slow
// direction also delays the acknowledgements of the other, and NCCL shows no single arrival.
func (d *Diagnostician) probeLinks() error {
	// With more ranks than this taking turns on cores, it would time only the turns, and slowly.
	const mostCrowded = 8
	if d.crowded && d.group.Size() > mostCrowded {
		return nil
	}
	found := &d.evidence.Links
	times := make([]time.Duration, d.fewerSamples())
	found.Size = d.probeSize()
	for _, peer := range pairs.Partners(d.group.Rank(), d.group.Size()) {
		// CPUs that map each other's memory have no link but the memory, which the kernels' times cover.
		if !d.rank.Assignment.ExchangesWith(peer) || d.rank.Assignment.Resolved.Device == config.DeviceCPU && d.fabric.Maps(peer) {
			continue
		}
		if err := d.link.Meet(peer); err != nil {
			return err
		}
		stall, err := d.link.Deliveries(found.Size, 1, times, pairs.KeepAlive(d.group))
		if err != nil {
			return err
		}
		link, hops := probedLink{To: peer, quartiles: quartilesOf(times)}, d.rank.Assignment.HopsTo(peer)
		for _, half := range d.timed {
			link.Messages += float64(d.bare.bytes[half][peer]) / float64(found.Size)
		}
		for len(found.ByHops) <= hops {
			found.ByHops = append(found.ByHops, linkClass{})
		}
		class := &found.ByHops[hops]
		class.Slowest = append(class.Slowest, link)
		found.Stall = max(found.Stall, clock.Micros(stall))
		if err := d.group.Working(); err != nil {
			return err
		}
	}
	for hops, class := range found.ByHops {
		found.ByHops[hops] = summarizeLinks(class.Slowest)
	}
	return nil
}

// summarizeLinks keeps a rank's evidence to a fixed size, which has room for the ranks of four slow nodes.
func summarizeLinks(links []probedLink) linkClass {
	const mostListed = 32
	var usual []float64
	for _, link := range links {
		usual = append(usual, link.Usual)
	}
	slices.SortStableFunc(links, func(a, b probedLink) int { return cmp.Compare(b.Best, a.Best) })
	listed := min(mostListed, len(links))
	return linkClass{
		Usual: quantile.Median(usual), Fast: quantile.Of(usual, 0.25),
		Slowest: links[:listed], Unlisted: len(links) - listed, Floor: quantile.OfSorted(links, 0.91),
	}
}
