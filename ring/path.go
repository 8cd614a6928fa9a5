package ring

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

const (
	// forwardedLabel is the flow label that a relay's rules match.
	forwardedLabel = 16383
	// usualGIDIndex is where a ConnectX puts its first IPv4 RoCE v2 GID.
	usualGIDIndex = 3
)

// A Path is the links from one node to another, all in one domain.
type Path []Link

// From is the sending port.
func (p Path) From() End { return p[0].From }

// To is the receiving port.
func (p Path) To() End { return p[len(p)-1].To }

// Hops is the number of cables crossed.
func (p Path) Hops() int { return len(p) }

// MTU is the lowest that is known of the ports on the way, or 0.
func (p Path) MTU() (lowest int) {
	for _, link := range p {
		for _, mtu := range []int{link.From.MTU, link.To.MTU} {
			if mtu > 0 && (lowest == 0 || mtu < lowest) {
				lowest = mtu
			}
		}
	}
	return lowest
}

// FlowLabel is what the queue pairs at both ends must carry.
func (p Path) FlowLabel() uint32 {
	if p.Hops() > 1 {
		return forwardedLabel
	}
	return 0
}

// Paths returns the paths from one rank to another: one in each domain, unless
// peer maps chose otherwise. Those back are the same, reversed, in the same order.
func (p *Plan) Paths(from, to int) (paths []Path) {
	if chosen, found := p.chosen[[2]int{from, to}]; found || from == to {
		return chosen
	}
	n, r, d := len(p.Order), slices.Index(p.Order, from), slices.Index(p.Order, to)
	k := (d - r + n) % n
	for i, link := range p.Cables[0] {
		// To the opposite node, both ends take one arc and the domains different ones.
		clockwise := 2*k < n || 2*k == n && (r < d) == (link.From.Domain == 0)
		if len(p.Cables) == 1 {
			clockwise = r == 0
		}
		paths = append(paths, p.arc(r, d, i, clockwise))
	}
	return paths
}

// arc goes from one position to another, on the cables' i-th links.
func (p *Plan) arc(r, d, i int, clockwise bool) (path Path) {
	for n := len(p.Order); r != d; {
		if clockwise {
			path = append(path, p.Cables[r][i])
			r = (r + 1) % n
		} else {
			r = (r + n - 1) % n
			path = append(path, p.Cables[r][i].reversed())
		}
	}
	return path
}

// Native returns the paths as sparkring writes them, "dest,domain,device,gid_index,hops",
// with positions in place of ranks.
func (p *Plan) Native() map[string][]string {
	native := map[string][]string{}
	for r, from := range p.Order {
		key := strconv.Itoa(r)
		for d, to := range p.Order {
			for _, path := range p.Paths(from, to) {
				e := path.From()
				native[key] = append(native[key], fmt.Sprintf("%d,%d,%s,%d,%d", d, e.Domain, e.Device, cmp.Or(e.GIDIndex, usualGIDIndex), path.Hops()))
			}
		}
	}
	return native
}
