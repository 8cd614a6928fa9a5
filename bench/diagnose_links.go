package bench

import (
	"cmp"
	"slices"
	"time"

	"epbench/internal/config"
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
	Usual   float64 // the median link's microseconds
	Slowest []probedLink
}

type probedLink struct {
	To int
	pace
	// Messages is how many of that size the link carries in a step.
	Messages float64
}

// probeSize is about what one rank sends another in a dispatch. All work it out alike.
func (m *meter) probeSize() int64 {
	const least, most = 64, 1 << 20
	var tokens float64
	for _, count := range m.Work.Tokens {
		tokens += float64(count)
	}
	packed, _ := m.sizes.RowBytes()
	ranks := float64(m.group.Size())
	return int64(min(max(tokens*float64(m.Work.TopK)*float64(packed)/ranks/ranks, least), most))
}

// probeLinks times each link alone. In a step it cannot be done: a slow way also
// holds up the acknowledgements of the way back, and NCCL shows no single arrival.
func (d *diagnostician) probeLinks() error {
	// With more ranks than this taking turns on cores, it would time only the turns, and slowly.
	const mostCrowded, reported = 8, 4
	if d.crowded && d.group.Size() > mostCrowded {
		return nil
	}
	found, times := &d.evidence.Links, make([]time.Duration, d.fewerSamples())
	found.Size = d.probeSize()
	for _, peer := range partners(d.group.Rank(), d.group.Size()) {
		// CPUs that map each other's memory have no link but the memory, which the kernels' times cover.
		if !d.exchangesWith(peer) || d.Device == config.DeviceCPU && d.fabric.Maps(peer) {
			continue
		}
		if err := d.courier.meet(peer); err != nil {
			return err
		}
		stall, err := d.courier.deliveries(found.Size, 1, times, d.keepAlive())
		if err != nil {
			return err
		}
		link, hops := probedLink{To: peer, pace: paceOf(times)}, d.hopsTo(peer)
		for _, half := range d.timedHalves() {
			link.Messages += float64(d.bare.bytes[half][peer]) / float64(found.Size)
		}
		for len(found.ByHops) <= hops {
			found.ByHops = append(found.ByHops, linkClass{})
		}
		class := &found.ByHops[hops]
		class.Slowest, found.Stall = append(class.Slowest, link), max(found.Stall, micros(stall))
		if err := d.group.Working(); err != nil {
			return err
		}
	}
	for hops := range found.ByHops {
		class := &found.ByHops[hops]
		var usual []float64
		for _, link := range class.Slowest {
			usual = append(usual, link.Usual)
		}
		slices.SortFunc(class.Slowest, func(a, b probedLink) int { return cmp.Compare(b.Best, a.Best) })
		class.Usual, class.Slowest = median(usual), class.Slowest[:min(reported, len(class.Slowest))]
	}
	return nil
}
