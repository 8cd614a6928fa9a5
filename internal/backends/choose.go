package backends

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/config"
)

// A Topology is what the choice of transports depends on.
type Topology struct {
	Ranks, Tasks, Nodes int
	HoldsMPI            bool
	OnGPU, SharesGPUs   bool
	// WhyNoMPI says why several tasks hold none.
	WhyNoMPI string
	// NoGPUDirect says why a NIC cannot reach the GPUs' memory, if it cannot.
	NoGPUDirect string
	// NoRDMAForUCX says what keeps UCX off the RDMA ports, and NoVerbs why some
	// node cannot run that transport.
	NoRDMAForUCX, NoVerbs string
	// Ring says that the nodes form a ring, on which only verbs can route.
	Ring bool
	// Slingshot says that the nodes have HPE's network, which only NCCL and MPI can use.
	Slingshot bool
	// Libfabric says that NIXL would take that backend.
	Libfabric bool
	// FewestOnNode is the number of ranks on the node that has the fewest.
	FewestOnNode int
}

// A Trial finds out, in fresh ranks, whether paths work. If they work but leave
// the RDMA ports idle, whyNotRDMA says what shows that.
type Trial func(Paths) (whyNotRDMA string, err error)

// A Request is what a case asks of the transports.
type Request struct {
	Transport, NVLinkBackend string
	Needs                    Needs
	// Reconnects says that each rank connects to its peers twice.
	Reconnects bool
	// Proxied says that kernels wait on the GPU while the transports run, so those must not wait for it.
	Proxied bool
}

type chooser struct {
	Request
	Topology
	try Trial
}

// Choose resolves --transport and --nvlink-backend. Its notes say what auto skipped, and why.
func Choose(c Request, top Topology, try Trial) (paths Paths, notes []string, err error) {
	ch := chooser{c, top, try}
	if c.Transport != config.Auto {
		t, err := named("transport", Transports, c.Transport, func(t Transport) string { return t.Name })
		if err != nil {
			return paths, nil, err
		}
		if paths, err = ch.pathsOver(t); err != nil {
			err = fmt.Errorf("--transport=%s %w", c.Transport, err)
		}
		return paths, nil, err
	}
	if top.Nodes == 1 && c.NVLinkBackend != config.NVLinkNone {
		paths, err = ch.pathsOver(transportNamed(SHM))
		return paths, nil, err
	}
	if top.Ring {
		if paths, err = ch.pathsOver(transportNamed(Verbs)); err != nil {
			err = fmt.Errorf("a ring needs verbs, which %w", err)
		}
		return paths, nil, err
	}
	return ch.chooseNetwork()
}

// pathsOver works out the paths when t is the main transport. An error completes a sentence about t.
func (c chooser) pathsOver(t Transport) (Paths, error) {
	paths := c.assign(t)
	if err := c.fits(t, paths); err != nil {
		return paths, err
	}
	if paths.InTask() { // a failed trial would end the job
		if c.OnGPU {
			paths.Staged, paths.WhyStaged = t.Name, "epbench gives MPI only host memory"
		}
		return paths, nil
	}
	if c.OnGPU {
		paths.Staged, paths.WhyStaged = c.staging(paths)
	}
	return paths, nil
}

func (c chooser) assign(t Transport) (paths Paths) {
	if c.Nodes > 1 {
		paths.Between = t.Name
	}
	switch {
	case c.Ranks == c.Nodes && (c.Ranks > 1 || t.InTask):
	case c.NVLinkBackend == config.NVLinkNIXL:
		paths.Inside = NIXL
	case c.NVLinkBackend == config.NVLinkIPC, c.NVLinkBackend == "" && c.Transport == config.Auto:
		paths.Inside = SHM
	default:
		paths.Inside = t.Name
	}
	return paths
}

func (c chooser) fits(t Transport, paths Paths) error {
	switch {
	case t.FixedRanks && c.Needs.Elastic:
		return errors.New("cannot survive the loss of a rank or add a new one, as --mode=elastic needs; use shm, nixl or verbs")
	case c.Proxied && (t.InTask || t.OwnGPU):
		return errors.New("cannot serve an engine whose kernels wait on the GPU; use shm, nixl or verbs, or --engine=builtin")
	case t.Local && c.Nodes > 1:
		return fmt.Errorf("cannot leave a node, and the job has %d; use --transport=auto", c.Nodes)
	case (t.Local || t.InTask) && paths.Inside == t.Name && c.NVLinkBackend == config.NVLinkNone:
		return errors.New("cannot be made to go over the network inside a node, as --nvlink-backend=none asks")
	case t.Name == Verbs && paths.Uses(Verbs) && c.NoVerbs != "":
		return errors.New("needs an active RoCE or InfiniBand port on each node, and " + c.NoVerbs)
	case t.OwnGPU && !c.OnGPU:
		return errors.New("needs --device=cuda")
	case t.OwnGPU && c.SharesGPUs:
		return errors.New("cannot run two ranks on one GPU; run no more ranks than GPUs")
	case t.InTask && c.Needs.ControlPlane:
		return errors.New("has no control plane to time: MPI connects once, when it starts")
	case !paths.InTask() && paths.Uses(NIXL) && c.Libfabric:
		return c.fitsLibfabric(paths)
	case !paths.InTask():
		return nil
	case paths.Uses(NIXL):
		return errors.New("cannot share a process with NIXL, as --nvlink-backend=nixl asks")
	case !c.HoldsMPI && c.WhyNoMPI != "":
		return fmt.Errorf("needs tasks started by mpirun, or by srun with --mpi=pmix or pmi2; these did not join over MPI: %s", c.WhyNoMPI)
	case !c.HoldsMPI:
		return errors.New("needs a task for each rank, started by mpirun or by srun --mpi=pmix or pmi2")
	case c.Ranks > c.Tasks:
		return fmt.Errorf("needs one rank per task, and there are %d ranks in %d tasks; launch a task for each rank", c.Ranks, c.Tasks)
	}
	return nil
}

// libfabricConnections is how many connections an agent can make in its lifetime. NIXL numbers them in 8 bits, gives
// the first number to the agent itself, and never reuses one.
const libfabricConnections = 255

func (c chooser) fitsLibfabric(paths Paths) error {
	if c.Needs.Elastic {
		return errors.New("cannot run --mode=elastic on NIXL's LIBFABRIC backend, which does not say which peer it lost")
	}
	if paths.Between != NIXL {
		return nil
	}
	connections := c.Ranks - c.FewestOnNode
	if paths.Inside == NIXL {
		connections = c.Ranks - 1
	}
	if c.Reconnects {
		connections *= 2
	}
	if connections > libfabricConnections {
		return fmt.Errorf("needs %d connections from one rank, and NIXL's LIBFABRIC backend allows only %d in an agent's lifetime; "+
			"use fewer nodes, or --transport=nccl", connections, libfabricConnections)
	}
	return nil
}

// staging names the transports that cannot take the GPUs' own memory, and says why.
func (c chooser) staging(paths Paths) (staged, why string) {
	direct := slices.DeleteFunc(paths.Names(), func(name string) bool { return !transportNamed(name).MayStage })
	if len(direct) == 0 {
		return "", ""
	}
	if paths.OverNetwork(NIXL, c.NVLinkBackend) {
		if why = cmp.Or(c.NoGPUDirect, c.NoRDMAForUCX); why != "" {
			return strings.Join(direct, "+"), why
		}
	}
	if c.Proxied && paths.Inside == NIXL && c.NVLinkBackend != config.NVLinkNone {
		return strings.Join(direct, "+"), "inside a node UCX copies through the driver, which may wait for the engine's kernels"
	}
	if paths.Uses(Verbs) && c.NoGPUDirect != "" {
		return Verbs, c.NoGPUDirect
	}
	if _, err := c.try(paths); err != nil {
		return strings.Join(direct, "+"), fmt.Sprintf("a trial on device memory failed: %v", err)
	}
	return "", ""
}
