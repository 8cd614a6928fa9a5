package ring

import (
	"fmt"
	"slices"

	"epbench/internal/lists"
)

// A Plan is a ring, or a pair on one cable, and the paths through it.
type Plan struct {
	Hosts []string // by rank
	// Order gives the rank at each position, clockwise from rank 0. Clockwise is
	// where its port 0 leads.
	Order []int
	// Cables holds, for each position, the links to the next: one in each domain
	// that has addresses. A pair has one cable.
	Cables   [][]Link
	Warnings []string

	ends   [][]End           // by rank, in order of HCA index
	chosen map[[2]int][]Path // by peer maps, where they were followed
}

// New works out the ring. Its errors name the hosts and ports, and the fix.
func New(inv Inventory) (*Plan, error) {
	if len(inv) < 2 || len(inv) > MaxHosts {
		return nil, noRing("it takes 2 to %d hosts, not %d", MaxHosts, len(inv))
	}
	p := &Plan{}
	var ignored []End
	for rank, node := range inv {
		placed, others, err := place(inv, rank)
		if err != nil {
			return nil, err
		}
		p.Hosts = append(p.Hosts, node.Host)
		p.ends = append(p.ends, placed)
		ignored = append(ignored, others...)
	}
	ends := slices.Concat(p.ends...)
	w, err := findLinks(ends)
	if err != nil {
		return nil, err
	}
	domains := lists.Filter([]int{0, 1}, func(domain int) bool {
		return slices.ContainsFunc(ends, func(e End) bool { return e.Domain == domain && w.has(e) })
	})
	if len(domains) == 0 {
		return nil, noRing("no two ports share a subnet")
	}
	for _, domain := range domains {
		if len(inv) > 2 {
			w.closeGap(ends, domain)
		}
	}
	if len(domains) == 2 {
		if err := w.checkDomains(ends); err != nil {
			return nil, err
		}
	}
	if err := p.walk(w, domains); err != nil {
		return nil, err
	}
	p.warn(w, ignored)
	return p, nil
}

// walk leaves each node by the port that it did not arrive on.
func (p *Plan) walk(w wiring, domains []int) error {
	leave := func(rank, number int) (cable []Link) {
		for _, domain := range domains {
			if link, found := w[portID{rank, 2*domain + number}]; found {
				cable = append(cable, link)
			}
		}
		return cable
	}
	var open []string
	for rank, host := range p.Hosts {
		for number := range 2 {
			if leave(rank, number) == nil {
				open = append(open, p.describe(host, portID{rank, 2*domains[0] + number}))
			}
		}
	}
	if len(p.Hosts) == 2 && len(open) == 2 {
		p.Order, p.Cables = []int{0, 1}, [][]Link{append(leave(0, 0), leave(0, 1)...)}
		return nil
	}
	if len(open) > 0 {
		return fmt.Errorf("the ring is open at %s; cable these ports, and give the two ends of each cable addresses in one subnet", list(open))
	}
	for rank, number := 0, 0; rank != 0 || p.Order == nil; {
		cable := leave(rank, number)
		p.Order = append(p.Order, rank)
		p.Cables = append(p.Cables, cable)
		rank, number = cable[0].To.Rank, 1-cable[0].To.Number
	}
	for rank := range p.Hosts {
		if !slices.Contains(p.Order, rank) {
			inside, outside := p.Cables[0][0], leave(rank, 0)[0]
			return fmt.Errorf("there are separate rings: %s form one without %s; exchange the plugs of %v and %v, and their addresses, or choose one ring with --hosts",
				list(p.RingOrder()), list(lists.Filter(p.Hosts, func(h string) bool { return !slices.Contains(p.RingOrder(), h) })), inside.From, outside.From)
		}
	}
	return nil
}

// describe names a port that the inventory may lack.
func (p *Plan) describe(host string, s portID) string {
	if found := lists.Filter(p.ends[s.rank], func(e End) bool { return e.portID() == s }); found != nil {
		return found[0].String()
	}
	return fmt.Sprintf("%s port %d", host, s.hca%2)
}

// RingOrder returns the hosts by position.
func (p *Plan) RingOrder() (hosts []string) {
	for _, rank := range p.Order {
		hosts = append(hosts, p.Hosts[rank])
	}
	return hosts
}

// Flipped returns the hosts whose clockwise port is port 1, by position. A pair has none.
func (p *Plan) Flipped() []string {
	hosts := []string{}
	for _, cable := range p.Cables {
		if from := cable[0].From; from.Number == 1 && len(p.Cables) > 1 {
			hosts = append(hosts, from.Host)
		}
	}
	return hosts
}
