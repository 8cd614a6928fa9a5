package backends

import (
	"slices"

	"epbench/internal/config"
	"epbench/internal/transport"
	mpitransport "epbench/internal/transport/mpi"
	"epbench/internal/transport/nccl"
	nixltransport "epbench/internal/transport/nixl"
	"epbench/internal/transport/shm"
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

// CutsWrites says whether a transport splits a send by the round's WriteSize.
func CutsWrites(name string) bool { return transportNamed(name).CutsWrites }
