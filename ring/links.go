package ring

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/lists"
)

// ErrNoRing matches the errors for nodes that look as if they were never meant
// for a ring, as on a switched fabric. Any other error of New is miscabling.
var ErrNoRing = errors.New("not a ring")

func noRing(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrNoRing, fmt.Sprintf(format, args...))
}

// A Link is one domain of a cable, in one direction.
type Link struct{ From, To End }

func (l Link) reversed() Link { return Link{l.To, l.From} }

func (l Link) String() string { return fmt.Sprintf("%v - %v", l.From, l.To) }

// A portID is a rank and an HCA index.
type portID struct{ rank, hca int }

func (e End) portID() portID { return portID{e.Rank, e.HCA()} }

// wiring holds the link that leaves each port.
type wiring map[portID]Link

func (w wiring) join(a, b End) { w[a.portID()], w[b.portID()] = Link{a, b}, Link{b, a} }

func (w wiring) has(e End) bool {
	_, linked := w[e.portID()]
	return linked
}

// findLinks pairs up the ports of each subnet and domain.
func findLinks(ends []End) (wiring, error) {
	w := wiring{}
	var unpaired []End
	for _, e := range ends {
		if !e.addressed() {
			continue
		}
		sharers := lists.Filter(ends, func(o End) bool { return o.meets(e) && o.Domain == e.Domain })
		if twins := lists.Filter(ends, func(o End) bool { return o.Addr() == e.Addr() }); len(twins) > 1 {
			return nil, fmt.Errorf("%s have the same address, %v; give each its own", list(twins), e.Addr())
		}
		partners := lists.Filter(sharers, func(o End) bool { return !o.is(e) })
		switch {
		case len(partners) == 0:
			unpaired = append(unpaired, e)
		case len(partners) > 1 && len(hostsOf(sharers)) > 2:
			return nil, noRing("%s share %v, as on a switch; in a ring, give each cable a subnet of its own", list(sharers), e.subnet.Masked())
		case len(partners) > 1 || partners[0].Rank == e.Rank:
			return nil, noRing("%s share %v, so the addresses do not say where the cables run; give each cable a subnet of its own", list(sharers), e.subnet.Masked())
		default:
			w.join(e, partners[0])
		}
	}
	if len(w) > 0 && len(hostsOf(ends)) == 2 {
		unpaired = lists.Filter(unpaired, func(e End) bool { return !w.leadsElsewhere(e, ends) })
	}
	return w, explainUnpaired(unpaired, len(w) > 0)
}

// leadsElsewhere says whether a pair of nodes can ignore a port that has no partner. It can if the port is
// down, or is on another plug, as with two neighbours in a larger ring.
func (w wiring) leadsElsewhere(e End, ends []End) bool {
	_, plugInUse := w[portID{e.Rank, e.HCA() ^ 2}]
	return e.Down() || !plugInUse && !slices.ContainsFunc(ends, func(o End) bool { return o.Rank != e.Rank && o.meets(e) })
}

// explainUnpaired says what is wrong with addressed ports that have no partner.
func explainUnpaired(unpaired []End, anyLink bool) error {
	if len(unpaired) == 0 {
		return nil
	}
	for _, e := range unpaired {
		if across := lists.Filter(unpaired, func(o End) bool { return o.meets(e) && o.Rank != e.Rank }); len(across) > 0 {
			return fmt.Errorf("%v (domain %d) and %v (domain %d) share %v, a link across domains; on one of these hosts, move that address to the same plug's device in the other domain",
				e, e.Domain, across[0], across[0].Domain, e.subnet.Masked())
		}
	}
	names := make([]string, len(unpaired))
	for i, e := range unpaired {
		names[i] = fmt.Sprintf("%v (%s)", e, e.IPv4)
		if e.Down() {
			names[i] += ", which is down"
		}
	}
	text := fmt.Sprintf("no partner for %s; give the two ends of each cable addresses in one subnet, and list every host", list(names))
	if !anyLink {
		return noRing("%s", text)
	}
	return errors.New(text)
}

// closeGap joins the two ports of a domain that are down and have no address,
// as NetworkManager leaves them when their cable is pulled.
func (w wiring) closeGap(ends []End, domain int) {
	loose := lists.Filter(ends, func(e End) bool { return e.Domain == domain && !w.has(e) })
	if len(loose) == 2 && loose[0].Down() && loose[1].Down() && loose[0].Rank != loose[1].Rank {
		w.join(loose[0], loose[1])
	}
}

// checkDomains makes sure that both domains of a plug lead to the same plug.
func (w wiring) checkDomains(ends []End) error {
	var culprit [2]Link
	worst := 0
	for _, e := range lists.Filter(ends, w.has) {
		here := w[e.portID()]
		twin, found := w[portID{e.Rank, e.HCA() ^ 2}]
		if !found {
			return fmt.Errorf("the cable %v has no link in domain %d, which other cables use; address both of its ends there too", here, 1-e.Domain)
		}
		// The swapped node's two domains reach different hosts. Its neighbours' reach only different plugs.
		blame := 0
		if here.To.Rank != twin.To.Rank {
			blame = 2
		} else if here.To.Number != twin.To.Number {
			blame = 1
		}
		if blame > worst {
			worst, culprit = blame, [2]Link{here, twin}
		}
	}
	if worst == 0 {
		return nil
	}
	return fmt.Errorf("%s is swapped in one domain only: %s leads to %v, but %s, the same plug, leads to %v; exchange the addresses of its two ports in the domain that does not follow the cables",
		culprit[0].From.Host, culprit[0].From.Netdev, culprit[0].To, culprit[1].From.Netdev, culprit[1].To)
}

func hostsOf(ends []End) (hosts []string) {
	for _, e := range ends {
		hosts = append(hosts, e.Host)
	}
	return slices.Compact(hosts)
}

// list gives "a, b and c", and counts what does not fit a line or two.
func list[T any](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprint(len(items)-most, " more"))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
