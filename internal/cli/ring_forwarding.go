package cli

import (
	"fmt"
	"net/netip"

	"epbench/ring"
)

// mostForwardedHops keeps the lists short: they grow as the cube of a ring's size.
const mostForwardedHops = 8

// forwarding is what root must install for the paths of more than one hop.
type forwarding struct {
	Routes  []hostRoute  `json:"routes"`
	Markers []flowMarker `json:"markers"`
	Relays  []relayRule  `json:"relays"`
	// LeftOut counts the paths that are too long to list.
	LeftOut int `json:"paths_not_listed,omitempty"`
}

type hostRoute struct {
	Host   string     `json:"host"`
	To     netip.Addr `json:"to"`
	Via    netip.Addr `json:"via"`
	Netdev string     `json:"netdev"`
}

type flowMarker struct {
	Host      string `json:"host"`
	Device    string `json:"rdma_device"`
	FlowLabel uint32 `json:"flow_label"`
}

type relayRule struct {
	Host string     `json:"host"`
	From netip.Addr `json:"from"`
	To   netip.Addr `json:"to"`
	In   string     `json:"in"`
	Out  string     `json:"out"`
}

func forwardingOf(plan *ring.Plan) forwarding {
	f := forwarding{Routes: []hostRoute{}, Markers: []flowMarker{}, Relays: []relayRule{}}
	marked := map[flowMarker]bool{}
	for _, from := range plan.Order {
		for _, to := range plan.Order {
			for _, path := range plan.Paths(from, to) {
				source, target, next := path.From(), path.To().Addr(), path[0].To.Addr()
				switch {
				case path.Hops() == 1:
					continue
				case path.Hops() > mostForwardedHops || !source.Addr().IsValid() || !target.IsValid():
					f.LeftOut++
					continue
				}
				f.Routes = append(f.Routes, hostRoute{source.Host, target, next, source.Netdev})
				if marker := (flowMarker{source.Host, source.Device, path.FlowLabel()}); !marked[marker] {
					marked[marker], f.Markers = true, append(f.Markers, marker)
				}
				for i, link := range path[1:] {
					f.Relays = append(f.Relays, relayRule{link.From.Host, source.Addr(), target, path[i].To.Netdev, link.From.Netdev})
				}
			}
		}
	}
	return f
}

func (f forwarding) lines(hosts []string) []string {
	if len(f.Routes) == 0 {
		return []string{"", "No path needs forwarding."}
	}
	byHost := map[string][]string{}
	add := func(host, format string, args ...any) {
		byHost[host] = append(byHost[host], "  "+fmt.Sprintf(format, args...))
	}
	for _, r := range f.Routes {
		add(r.Host, "route    %v/32 via %v dev %s", r.To, r.Via, r.Netdev)
	}
	for _, m := range f.Markers {
		add(m.Host, "mark     flow label %d on %s", m.FlowLabel, m.Device)
	}
	for _, r := range f.Relays {
		add(r.Host, "forward  %v to %v, in at %s and out at %s", r.From, r.To, r.In, r.Out)
	}
	lines := []string{"", fmt.Sprintf("%d paths cross more than one cable. Root must set up the following; epbench changes nothing.", len(f.Routes))}
	for _, host := range hosts {
		lines = append(append(lines, host), byHost[host]...)
	}
	if f.LeftOut > 0 {
		lines = append(lines, fmt.Sprintf("%d more are not listed, as they have over %d hops or a port with no address.", f.LeftOut, mostForwardedHops))
	}
	return lines
}
