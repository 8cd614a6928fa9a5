package backends

import (
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/transport"
	mpitransport "epbench/internal/transport/mpi"
	"epbench/internal/transport/nccl"
	nixltransport "epbench/internal/transport/nixl"
	"epbench/internal/transport/shm"
	"epbench/internal/transport/staged"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/verbs"
	"epbench/mpi"
)

// These are the names of the transports.
const (
	SHM   = "shm"
	NIXL  = "nixl"
	Verbs = "verbs"
	NCCL  = "nccl"
	MPI   = "mpi"
)

// Settings are what a rank's transports need besides their Env.
type Settings struct {
	World *mpi.World // where the task is the rank
	NIXL  nixltransport.Options
	Verbs verbstransport.Options
}

// A Transport is one entry in the table of transports.
type Transport struct {
	Name string
	// Local transports map their peers' memory, and so stay inside a node.
	Local bool
	// InTask transports need the task's MPI, so the task must be the rank. They
	// take only host memory, and MPI leaves them no control plane to time.
	InTask bool
	// OwnGPU transports need each rank to have a GPU to itself.
	OwnGPU bool
	// FixedRanks transports join a fixed set of ranks, and fail when any of them dies.
	FixedRanks bool
	// MayStage transports give GPU memory to a NIC if they can, and otherwise need a copy on the host.
	MayStage bool
	// CutsWrites transports split a send by the round's WriteSize. The others send each peer one message.
	CutsWrites bool
	// LargeLibrary transports may be silent for longer than the timeout when they first open.
	LargeLibrary bool
	// Find, unless nil, loads the transport's library to ask its version, and does not start it.
	Find func() Library
	Open func(transport.Env, Settings) (transport.Transport, error)
}

// Transports is the table, in the order in which auto prefers them.
var Transports = []Transport{
	{
		Name: SHM, Local: true,
		Open: func(e transport.Env, _ Settings) (transport.Transport, error) { return shm.Open(e) },
	},
	{
		Name: NIXL, MayStage: true, CutsWrites: true, LargeLibrary: true, Find: findNIXL,
		Open: func(e transport.Env, s Settings) (transport.Transport, error) { return nixltransport.Open(e, s.NIXL) },
	},
	{
		Name: Verbs, MayStage: true, CutsWrites: true, Find: func() Library { return found(verbs.Find()) },
		Open: func(e transport.Env, s Settings) (transport.Transport, error) { return verbstransport.Open(e, s.Verbs) },
	},
	{
		Name: NCCL, FixedRanks: true, OwnGPU: true, LargeLibrary: true, Find: func() Library { return found(nccl.Find()) },
		Open: func(e transport.Env, _ Settings) (transport.Transport, error) { return nccl.Open(e) },
	},
	{
		Name: MPI, FixedRanks: true, InTask: true,
		Open: func(e transport.Env, s Settings) (transport.Transport, error) { return mpitransport.Open(e, s.World) },
	},
}

// TransportNames are the values of --transport.
func TransportNames() []string {
	names := []string{config.Auto}
	for _, t := range Transports {
		names = append(names, t.Name)
	}
	return names
}

// transportNamed looks up a name from Paths. An empty name gives the zero Transport.
func transportNamed(name string) Transport {
	i := slices.IndexFunc(Transports, func(t Transport) bool { return t.Name == name })
	if i < 0 {
		return Transport{}
	}
	return Transports[i]
}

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

// CutsWrites says whether a transport splits a send by the round's WriteSize.
func CutsWrites(name string) bool { return transportNamed(name).CutsWrites }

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
