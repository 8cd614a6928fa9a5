// Package ringbench times every path of a switchless ring over verbs, and names the cable, port or relay
// that is at fault when a path fails or is slow.
package ringbench

import (
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/ring"
)

// A Setup is all that ranks are told. Each host has one rank.
type Setup struct {
	Inventory ring.Inventory
	Envs      []ring.Env
	Hops      int // the longest path to try, or 0 for all

	Sizes         []int64
	Warmup, Iters int
	Seed          uint64
	Verify        bool
	Timeout       time.Duration
	// Emulated devices do their work on the ranks' own cores.
	Emulated bool
}

// A lane is a path and its reverse, which share two queue pairs.
type lane struct {
	ring.Path
	// spare marks a link that no path takes, such as half of those in a ring of two.
	spare bool
}

// A Layout is the ring, and the lanes to time. All ranks work out the same one.
type Layout struct {
	Setup
	Plan  *ring.Plan
	lanes []lane
	// LeftOut counts the directed paths that are longer than Hops.
	LeftOut int
}

// Lay works out the ring and its lanes. Its errors describe faults in the user's cabling or settings.
func (s Setup) Lay() (*Layout, error) {
	plan, err := ring.New(s.Inventory)
	if err != nil {
		return nil, err
	}
	if plan, err = plan.Follow(s.Envs); err != nil {
		return nil, err
	}
	l := &Layout{Setup: s, Plan: plan}
	for a, env := range s.Envs {
		if _, _, err := env.GID(); err != nil {
			return nil, err
		}
		for b := a + 1; b < len(plan.Hosts); b++ {
			for _, path := range plan.Paths(a, b) {
				if s.Hops > 0 && path.Hops() > s.Hops {
					l.LeftOut += 2
					continue
				}
				l.lanes = append(l.lanes, lane{Path: path})
			}
		}
	}
	for _, link := range l.links() {
		if l.direct(link) < 0 {
			l.lanes = append(l.lanes, lane{ring.Path{link}, true})
		}
	}
	return l, nil
}

func (l *Layout) links() []ring.Link { return slices.Concat(l.Plan.Cables...) }

// direct returns the lane that crosses a link and nothing else.
func (l *Layout) direct(link ring.Link) int {
	return slices.IndexFunc(l.lanes, func(n lane) bool { return n.Hops() == 1 && n.crosses(link) })
}

func (n lane) crosses(link ring.Link) bool {
	return slices.ContainsFunc(n.Path, func(hop ring.Link) bool { return hop.From == link.From || hop.From == link.To })
}

// relays lists the hosts that forward, from the lane's first end on.
func (n lane) relays() (hosts []string) {
	for _, hop := range n.Path[1:] {
		hosts = append(hosts, hop.From.Host)
	}
	return hosts
}

// ports returns a rank's cabled ports.
func (l *Layout) ports(rank int) (ports []ring.End) {
	for _, link := range l.links() {
		for _, port := range []ring.End{link.From, link.To} {
			if port.Rank == rank {
				ports = append(ports, port)
			}
		}
	}
	slices.SortFunc(ports, func(a, b ring.End) int { return a.HCA() - b.HCA() })
	return ports
}

// slotSize holds the largest message.
func (s Setup) slotSize() int64 { return device.AlignUp(slices.Max(s.Sizes), 4096) }

// Footprint is the bytes that a rank needs: two slots for each lane, its payload,
// and a peer's to compare with.
func (l *Layout) Footprint(rank int) int64 {
	slots := int64(2)
	for _, n := range l.lanes {
		if n.From().Rank == rank || n.To().Rank == rank {
			slots += 2
		}
	}
	return slots * l.slotSize()
}
