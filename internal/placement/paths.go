package placement

import (
	"cmp"
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/nixl"
)

// choosePaths settles the transports, and what NIXL needs if it is among them.
func (p *Placement) choosePaths() error {
	if err := p.chooseFabric(); err != nil {
		return refusal{err}
	}
	disagreement := p.chooseBackend()
	request := backends.Request{Transport: p.Asked.Transport, NVLinkBackend: p.Resolved.NVLinkBackend, Needs: p.request.Needs}
	request.Reconnects = p.request.Needs.ControlPlane && (p.Asked.Test == config.TestCycle || p.Asked.Test == config.TestReconnect)
	request.Proxied = p.Engine.Proxied()
	var fatal error // an error that stops the job, where others make auto try the next transport
	paths, notes, err := backends.Choose(request, p.topology(), func(paths backends.Paths) (string, error) {
		if paths.Uses(backends.NIXL) && disagreement != nil {
			fatal = refusal{disagreement}
		}
		if fatal != nil {
			return "", fatal
		}
		whyNotRDMA, err := p.try(paths)
		switch {
		case p.Cluster.Task.Broken():
			fatal = err
		case job.DetailOf(err).Transport == backends.SHM:
			return "", nil // no other network would help, and the measurement will say why
		}
		return whyNotRDMA, err
	})
	switch {
	case fatal != nil:
		return fatal
	case err != nil:
		return refusal{err}
	case paths.Uses(backends.NIXL) && disagreement != nil:
		return refusal{disagreement}
	}
	p.Resolved.Paths = paths
	p.Warnings = append(notes, p.Warnings...)

	if !paths.Uses(backends.NIXL) {
		p.leaveOutNIXL()
	}
	p.settleVerbs()
	p.warnOfIdleNICs()
	p.warnOfTCP()
	p.degradeIfStaged()
	if p.Asked.UseEtcd && paths.Uses(backends.NIXL) {
		p.Resolved.Etcd, err = p.Cluster.reachEtcd(p.Asked.Timeout)
	}
	return err
}

func (p *Placement) topology() backends.Topology {
	top := backends.Topology{
		Ranks: len(p.Ranks), Tasks: len(p.RanksByTask), Nodes: p.Cluster.Nodes, HoldsMPI: p.Cluster.Task.CanUseMPI(),
		OnGPU: p.OnGPU(), SharesGPUs: p.SharesGPUs,
		Ring: p.needsVerbs(), WhyNoMPI: p.Cluster.Task.WhyNoMPI,
		Libfabric: p.Resolved.Backend == nixl.Libfabric, FewestOnNode: len(p.Ranks),
	}
	for _, ranks := range p.RanksByNode() {
		top.FewestOnNode = min(top.FewestOnNode, len(ranks))
	}
	for _, node := range slices.Backward(p.Cluster.Tasks) {
		if node.WhyRDMAIsIdle != "" {
			top.NoRDMAForUCX = fmt.Sprintf("on %s, %s", node.Name, node.WhyRDMAIsIdle)
		}
		top.Slingshot = top.Slingshot || node.HasSlingshot
		top.NoVerbs = cmp.Or(node.whyNoVerbs(), top.NoVerbs)
	}
	if top.OnGPU {
		_, top.NoGPUDirect = p.gpuDirect()
	}
	return top
}

// chooseBackend chooses NIXL's backend. It fails if the nodes' hardware calls for different ones.
func (p *Placement) chooseBackend() error {
	if p.Asked.NIXLBackend != config.Auto {
		p.Resolved.Backend = nixl.Backend(p.Asked.NIXLBackend)
		p.BackendEvidence = "named by --nixl-backend"
		return nil
	}
	first := p.Cluster.Tasks[0]
	p.Resolved.Backend = first.Backend
	p.BackendEvidence = first.BackendEvidence
	for _, node := range p.Cluster.Tasks {
		if node.Backend != first.Backend {
			return fmt.Errorf("the nodes disagree on NIXL's backend: %s uses %s (%s), and %s uses %s (%s); choose one with --nixl-backend",
				first.Name, first.Backend, first.BackendEvidence, node.Name, node.Backend, node.BackendEvidence)
		}
	}
	return nil
}

// leaveOutNIXL drops the settings that only NIXL uses, so that the record does not claim them.
func (p *Placement) leaveOutNIXL() {
	if p.Asked.UseEtcd {
		p.warn("--use-etcd has no effect, since nixl carries no traffic")
	}
	if p.Resolved.RowsPerWrite != 0 && !slices.ContainsFunc(p.Resolved.Paths.Names(), backends.CutsWrites) {
		p.warn("--rows-per-write has no effect, since neither nixl nor verbs carries traffic")
		p.Resolved.RowsPerWrite = 0
	}
	if p.Asked.NIXLBackend != config.Auto {
		p.warn("--nixl-backend has no effect, since nixl carries no traffic")
	}
	p.Resolved.Backend = ""
	p.BackendEvidence = ""
}

// leaveOutTransports drops the settings of epbench's transports, for an engine that moves its rows itself.
func (p *Placement) leaveOutTransports() (err error) {
	if p.Asked.Transport != config.Auto {
		p.warn(fmt.Sprintf("--transport has no effect with --engine=%s, which moves its rows itself", p.Engine.Name))
	}
	if p.Asked.RowsPerWrite != 0 {
		p.warn(fmt.Sprintf("--rows-per-write has no effect with --engine=%s", p.Engine.Name))
	}
	p.Resolved.Fabric = ""
	p.Resolved.RowsPerWrite = 0

	own := p.Engine.Python.Transports[p.Resolved.Device]
	if len(p.Ranks) > p.Cluster.Nodes || p.Cluster.Nodes == 1 {
		p.Resolved.EnginePaths.Inside = own
	}
	if p.Cluster.Nodes > 1 {
		p.Resolved.EnginePaths.Between = own
	}
	if own == "gloo" && (p.Asked.DiscoverNICs || p.Asked.NICs != nil || p.Asked.NVLinkBackend != "") {
		p.warn("gloo always uses TCP, so --nic, --discover-nics and --nvlink-backend have no effect; GLOO_SOCKET_IFNAME chooses its interface")
	}
	if own != backends.NIXL {
		p.leaveOutNIXL()
		return nil
	}
	if backend := p.Asked.NIXLBackend; backend != config.Auto && nixl.Backend(backend) != nixl.UCX {
		return refusal{fmt.Errorf("--engine=%s always uses NIXL's UCX backend, and not %s", p.Engine.Name, backend)}
	}
	p.Resolved.Backend = nixl.UCX
	p.BackendEvidence = "the only one that " + p.Engine.Name + " uses"
	if p.Asked.UseEtcd {
		p.Resolved.Etcd, err = p.Cluster.reachEtcd(p.Asked.Timeout)
	}
	return err
}

// warnOfIdleNICs warns if NICs were chosen and no transport would use the choice.
func (p *Placement) warnOfIdleNICs() {
	paths := p.Resolved.Paths
	steered := paths.Uses(backends.Verbs) || p.ucxUsesNetwork() || paths.OverNetwork(backends.NCCL, p.Resolved.NVLinkBackend)
	if (p.Asked.DiscoverNICs || p.Asked.NICs != nil) && !steered {
		p.warn("the choice of NICs has no effect, since neither NCCL nor NIXL's UCX carries traffic between nodes")
	}
}

func (p *Placement) ucxUsesNetwork() bool {
	return p.Resolved.Backend == nixl.UCX && p.Resolved.Paths.OverNetwork(backends.NIXL, p.Resolved.NVLinkBackend)
}

// warnOfTCP names the first node whose fast network UCX will leave idle.
func (p *Placement) warnOfTCP() {
	for _, node := range p.Cluster.Tasks {
		switch {
		case p.Resolved.Backend == nixl.UCX && node.Backend == nixl.Libfabric:
			p.warn(fmt.Sprintf("UCX reaches EFA only by TCP, which is far slower: on %s, %s", node.Name, node.BackendEvidence))
		case p.ucxUsesNetwork() && node.WhyRDMAIsIdle != "":
			p.warn(fmt.Sprintf("NIXL goes over TCP although %s has RDMA ports: %s", node.Name, node.WhyRDMAIsIdle))
		default:
			continue
		}
		return
	}
}
