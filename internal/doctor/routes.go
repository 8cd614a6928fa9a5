package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"epbench/internal/host"
	"epbench/internal/job"
)

// A route is an IP route that a node needs for a ring path which a neighbour forwards.
type route struct {
	Netdev, Peer  string
	From, To, Via netip.Addr
}

func (n *Node) checkRoutes(routes []route) {
	var peers, fixes []string
	for _, r := range routes {
		if host.CheckRoute(r.Netdev, r.From, r.To) != nil {
			peers = append(peers, r.Peer)
			fixes = append(fixes, fmt.Sprintf("ip route add %s/32 via %s dev %s", r.To, r.Via, r.Netdev))
		}
	}
	if fixes != nil {
		n.addf(Error, "ring-routes", "relayed paths to %s have no route, so they will not connect; set up the ring's forwarding, which includes: %s",
			job.FewOf(slices.Compact(peers)), strings.Join(fixes[:min(len(fixes), 4)], "; "))
	}
}
