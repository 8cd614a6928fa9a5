// Package backends lists the devices and transports, and chooses among them.
package backends

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/transport"
	mpitransport "epbench/internal/transport/mpi"
	"epbench/internal/transport/shm"
	"epbench/mpi"
)

// Settings are what a rank's transports need besides their Env.
type Settings struct {
	World *mpi.World // where the task is the rank
}

// A Transport is one line of the table.
type Transport struct {
	Name string
	// Local transports map their peers' memory, and so stay inside a node.
	Local bool
	// InTask transports need the task's MPI, so the task must be the rank.
	InTask bool
	Open   func(transport.Env, Settings) (transport.Transport, error)
}

// Transports is the table, in the order in which auto prefers them.
var Transports = []Transport{
	{Name: "shm", Local: true, Open: func(env transport.Env, _ Settings) (transport.Transport, error) { return shm.Open(env) }},
	{Name: "mpi", InTask: true, Open: func(env transport.Env, s Settings) (transport.Transport, error) {
		return mpitransport.Open(env, s.World)
	}},
}

// TransportNames are the values of --transport.
func TransportNames() []string {
	names := []string{config.Auto}
	for _, t := range Transports {
		names = append(names, t.Name)
	}
	return names
}

func transportNamed(name string) Transport {
	i := slices.IndexFunc(Transports, func(t Transport) bool { return t.Name == name })
	if i < 0 {
		return Transport{}
	}
	return Transports[i]
}

// A Topology is what the choice of transports depends on.
type Topology struct {
	Ranks, Tasks, Nodes int
	HoldsMPI            bool
}

// Paths names the transport between ranks of one node, and between nodes. One
// is empty if the job has no such pair of ranks.
type Paths struct{ Inside, Between string }

// Choose resolves --transport. Its notes say what auto passed over, and why.
func Choose(name string, top Topology) (paths Paths, notes []string, err error) {
	if top.Ranks > top.Nodes {
		paths.Inside = name
		if name == config.Auto {
			paths.Inside = Transports[0].Name
		}
	}
	if name != config.Auto {
		if top.Nodes > 1 {
			paths.Between = name
		}
		if err := transportNamed(name).fits(top); err != nil {
			return paths, nil, fmt.Errorf("--transport=%s %w", name, err)
		}
		return paths, nil, nil
	}
	if top.Nodes == 1 {
		return paths, nil, nil
	}
	for _, t := range Transports[1:] {
		if err = t.fits(top); err == nil {
			paths.Between = t.Name
			return paths, notes, nil
		}
		notes = append(notes, fmt.Sprintf("%s %v", t.Name, err))
	}
	return paths, nil, fmt.Errorf("no transport can join the %d nodes: %s", top.Nodes, strings.Join(notes, "; "))
}

func (t Transport) fits(top Topology) error {
	switch {
	case t.Local && top.Nodes > 1:
		return fmt.Errorf("cannot leave a node, and the job has %d; use --transport=auto", top.Nodes)
	case t.InTask && top.Ranks > 1 && !top.HoldsMPI:
		return errors.New("needs a task for each rank, started by mpirun or by srun --mpi=pmix or pmi2")
	case t.InTask && top.Ranks > top.Tasks:
		return fmt.Errorf("needs one rank a task, and there are %d ranks in %d tasks; launch a task for each rank", top.Ranks, top.Tasks)
	}
	return nil
}

// Names lists the transports that carry traffic.
func (p Paths) Names() []string {
	return slices.DeleteFunc(slices.Compact([]string{p.Inside, p.Between}), func(name string) bool { return name == "" })
}

// InTask says whether each task must be its own rank.
func (p Paths) InTask() bool {
	return transportNamed(p.Inside).InTask || transportNamed(p.Between).InTask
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
		for peer, node := range nodeOf {
			if inside := node == nodeOf[rank]; peer != rank && (inside && name == p.Inside || !inside && name == p.Between) {
				route.Peers = append(route.Peers, peer)
			}
		}
		routes = append(routes, route)
	}
	return routes
}
