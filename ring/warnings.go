package ring

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/lists"
)

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// warn notes what is odd about a ring that can be planned.
func (p *Plan) warn(w wiring, ignored []End) {
	if !p.ranksFollowRing() {
		p.warnf("rank order does not follow the ring, and b12x takes the opposite peer from rank numbers; launch in the order %s", strings.Join(p.RingOrder(), ","))
	}
	if len(p.Cables[0]) == 1 {
		idle := lists.Filter(slices.Concat(p.ends...), func(e End) bool { return e.Domain != p.Cables[0][0].From.Domain && !e.Down() })
		if len(idle) > 0 {
			p.warnf("the second domain is idle, which halves a cable's bandwidth; give addresses to %s", list(idle))
		}
	}
	for _, link := range slices.Concat(p.Cables...) {
		a, b := link.From, link.To
		if down := lists.Filter([]End{a, b}, End.Down); len(down) > 0 {
			p.warnf("the link %v is down at %s; reseat its cable", link, list(hostsOf(down)))
			continue
		}
		if a.MTU != b.MTU && min(a.MTU, b.MTU) > 0 {
			p.warnf("%v has MTU %d and %v has %d, so the lower is used; make them equal", a, a.MTU, b, b.MTU)
		}
	}
	ignored = append(ignored, lists.Filter(slices.Concat(p.ends...), func(e End) bool { return e.addressed() && !w.has(e) })...)
	if len(ignored) > 0 {
		p.warnf("left out because they are not part of the ring: %s", list(ignored))
	}
}

// ranksFollowRing reports whether they do, one way round or the other.
func (p *Plan) ranksFollowRing() bool {
	backwards := slices.Clone(p.Order)
	slices.Reverse(backwards[1:])
	return slices.IsSorted(p.Order) || slices.IsSorted(backwards)
}
