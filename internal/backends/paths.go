package backends

import (
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/transport"
	"epbench/internal/transport/staged"
)

// Paths says how a job's traffic travels.
type Paths struct {
	// Inside is the transport between ranks of one node, and Between the one
	// between nodes. One is empty if the job has no such pair of ranks.
	Inside, Between string
	// Staged is the transport that gets GPU memory by way of the host, if any.
	// Two are joined by "+".
	Staged, WhyStaged string
}

// Names lists the transports that carry traffic.
func (p Paths) Names() []string {
	return slices.DeleteFunc(slices.Compact([]string{p.Inside, p.Between}), func(name string) bool { return name == "" })
}

// Uses says whether a transport carries traffic.
func (p Paths) Uses(name string) bool { return p.Inside == name || p.Between == name }

// Stages says whether a transport gets GPU memory by way of the host.
func (p Paths) Stages(name string) bool { return slices.Contains(strings.Split(p.Staged, "+"), name) }

// OverNetwork says whether a transport's traffic goes through NICs.
func (p Paths) OverNetwork(name, nvlinkBackend string) bool {
	return p.Between == name || p.Inside == name && (nvlinkBackend == config.NVLinkNone || name == Verbs)
}

// InTask says whether each task must be its own rank.
func (p Paths) InTask() bool {
	return transportNamed(p.Inside).InTask || transportNamed(p.Between).InTask
}

// LoadsLargeLibrary says whether opening the transports for the first time may outlast the timeout.
func (p Paths) LoadsLargeLibrary() bool {
	return transportNamed(p.Inside).LargeLibrary || transportNamed(p.Between).LargeLibrary
}

// MapsInside says whether the ranks of a node map each other's memory.
func (p Paths) MapsInside() bool { return transportNamed(p.Inside).Local }

// Routes gives each peer of a rank its transport, given each rank's node.
func (p Paths) Routes(rank int, nodeOf []int, settings Settings) []transport.Route {
	var routes []transport.Route
	for _, name := range p.Names() {
		route := transport.Route{Name: name, Open: func(env transport.Env) (transport.Transport, error) {
			return transportNamed(name).Open(env, settings)
		}}
		if p.Stages(name) {
			route.Open = staged.Wrap(route.Open)
		}
		for peer, node := range nodeOf {
			if inside := node == nodeOf[rank]; peer != rank && (inside && name == p.Inside || !inside && name == p.Between) {
				route.Peers = append(route.Peers, peer)
			}
		}
		routes = append(routes, route)
	}
	return routes
}
