// Package placement fits a case to a cluster. It surveys what the nodes have, gives
// each rank its GPU and cores, resolves the workload and chooses the transports.
//
// Every task holds the same survey, and so reaches the same placement without another
// message. What was asked and what it resolved to are kept apart, and nobody changes a
// Placement once it has been returned.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/ringbench"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/workload"
	"epbench/nixl"
)

// A Request is a case, with what its mode adds to the placing.
type Request struct {
	Case  config.Case
	Needs backends.Needs
	// Check, unless nil, may refuse the case once its ranks are known.
	Check func(*Placement) (warnings []string, err error)
	// Footprint, unless nil, changes the engine's estimate of a rank's memory into the mode's.
	Footprint func(p *Placement, rank int, flow workload.Flow, ofEngine engine.Footprint) engine.Footprint
	// Trial runs a placement's ranks. All tasks call it together, and get the same
	// answer. whyNotRDMA is empty unless counters show that the RDMA ports were left idle.
	Trial func(*Placement) (whyNotRDMA string, err error)
}

// Resolved is what the open choices of a case came to. Every rank is told all of it.
type Resolved struct {
	Device string
	Work   workload.Workload
	// Model is the model's name, and Routing the rule before defaults were filled in.
	Model   string
	Routing workload.Rule
	NodeOf  []int // by rank
	Sizes   []int64
	Elastic bool
	// Isolated says that some tasks of one node are in different user or PID namespaces.
	Isolated bool

	Paths backends.Paths
	// EnginePaths replaces Paths for an engine that moves its rows itself, and names what that engine uses.
	EnginePaths backends.Paths
	// The remaining fields are zero unless a transport that uses them carries traffic.
	NVLinkBackend string
	RowsPerWrite  int
	Backend       nixl.Backend
	Etcd          *nixl.Etcd
	Fabric        string
	// RingPaths are from each node to each, on a ring.
	RingPaths [][][]verbstransport.Path
	// Ring is for the ring mode.
	Ring *ringbench.Setup
}

// A Placement is a case fitted to a cluster.
type Placement struct {
	Asked config.Case
	// Shaped is Asked with what its model and its trace have added. It describes a case
	// that was refused before it had a workload.
	Shaped   config.Case
	Resolved Resolved
	Engine   backends.Engine
	Cluster  *Cluster

	Ranks       []Rank
	RanksByTask []int

	// Emulated says that software emulates the GPUs, and SoftRDMA that it emulates the NICs.
	Emulated, SoftRDMA bool
	SharesGPUs         bool
	BackendEvidence    string
	TraceDigest        string
	MoELayers          int // of the model; 0 if they are not known
	Degraded, Warnings []string
	// Urgent is a warning to print before the measurement, because its cause may make that very slow.
	Urgent string

	// These are used only while the case is being placed.
	request        Request
	askedForFabric bool
	ringWarnings   []string
	nodeNotes      map[string]int // how many of each kind there are
}

// ErrRefused marks an error that was found before anything was measured.
var ErrRefused = errors.New("cannot be measured")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

func (r refusal) Unwrap() error { return r.error }

// Unplaced returns a placement with no ranks, in which everything is as it was asked.
func (c *Cluster) Unplaced(r Request) *Placement {
	asked := r.Case
	return &Placement{Asked: asked, Shaped: asked, Cluster: c, request: r, Resolved: Resolved{
		Device: asked.Device, Model: asked.Model, Routing: asked.Routing, Elastic: r.Needs.Elastic,
		Sizes:         slices.Compact(slices.Sorted(slices.Values(asked.Sizes))),
		NVLinkBackend: asked.NVLinkBackend, RowsPerWrite: asked.RowsPerWrite, Fabric: asked.Fabric,
	}}
}

// Place fits a case to the cluster. All tasks call it together, since it may try paths
// out. With an error it returns the ranks and the workload as far as they were settled,
// for the record of the failure.
func (c *Cluster) Place(r Request) (*Placement, error) {
	p := c.Unplaced(r)
	errEngine := p.chooseEngine()
	errRanks := p.placeRanks(r.Case.Device, r.Case.NumProcesses)
	if err := cmp.Or(c.nicProblem, errEngine, errRanks); err != nil {
		return p, refusal{err}
	}
	ranksOnly := *p
	if err := p.finish(); err != nil {
		return &ranksOnly, err
	}
	return p, nil
}

func (p *Placement) chooseEngine() (err error) {
	if p.Engine, err = backends.EngineOf(p.Asked); err != nil {
		return err
	}
	if lacking := p.Engine.Lacks(p.request.Needs); lacking != "" {
		return fmt.Errorf("--engine=%s does not support %s", p.Engine.Name, lacking)
	}
	if p.Engine.Python == nil && p.Asked.EngineOptions != nil {
		return fmt.Errorf("--engine=%s has no options, and was given %s", p.Engine.Name, p.Asked.SpellOptions()[0])
	}
	return nil
}

// finish settles everything that depends on where the ranks are.
func (p *Placement) finish() error {
	if check := p.request.Check; check != nil {
		warnings, err := check(p)
		if err != nil {
			return refusal{err}
		}
		p.Warnings = append(p.Warnings, warnings...)
	}
	if check := p.Engine.Check; check != nil {
		if err := check(p.shape()); err != nil {
			return refusal{fmt.Errorf("--engine=%s %w", p.Engine.Name, err)}
		}
	}
	if p.Engine.UsesFabric {
		if err := p.avoidUnmappablePeers(); err != nil {
			return refusal{err}
		}
		if err := p.choosePaths(); err != nil {
			return err
		}
	} else if err := p.leaveOutTransports(); err != nil {
		return err
	}
	if err := p.checkMemory(); err != nil {
		return refusal{err}
	}
	return nil
}

func (p *Placement) shape() engine.Shape {
	return engine.Shape{Asked: p.Asked, Work: p.Resolved.Work, Device: p.Resolved.Device, NodeOf: p.Resolved.NodeOf}
}

// Node is what a rank's task found where it runs.
func (p *Placement) Node(rank int) *Node { return &p.Cluster.Tasks[p.Ranks[rank].Task] }

// RanksByNode groups the ranks by their nodes.
func (p *Placement) RanksByNode() [][]int {
	return lists.GroupBy(lists.Below(len(p.Ranks)), func(rank int) int { return p.Resolved.NodeOf[rank] })
}

// ranksByKernel groups the ranks that draw on the same cores and memory.
func (p *Placement) ranksByKernel() [][]int {
	return lists.GroupBy(lists.Below(len(p.Ranks)), func(rank int) string { return p.Node(rank).Kernel })
}
