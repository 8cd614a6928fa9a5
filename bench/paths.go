package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/transport"
	"epbench/nixl"
)

// choosePaths settles the transports, and what NIXL needs if it is among them.
func (p *plan) choosePaths() error {
	if err := p.chooseFabric(); err != nil {
		return refusal{err}
	}
	disagreement := p.chooseBackend()
	var fatal error // what must stop the job, and not just move auto on
	paths, notes, err := backends.Choose(p.Case, p.topology(), func(paths backends.Paths) error {
		if paths.Uses(backends.NIXL) && disagreement != nil {
			fatal = refusal{disagreement}
		}
		if fatal != nil {
			return fatal
		}
		err := p.try(paths)
		switch {
		case p.cluster.task.Broken():
			fatal = err
		case err != nil && strings.Contains(err.Error(), transport.ConnectFailure(backends.SHM)):
			return nil // no other network would help, and the measurement will say why
		}
		return err
	})
	switch {
	case fatal != nil:
		return fatal
	case err != nil:
		return refusal{err}
	case paths.Uses(backends.NIXL) && disagreement != nil:
		return refusal{disagreement}
	}
	p.Paths, p.warnings = paths, append(notes, p.warnings...)

	if !paths.Uses(backends.NIXL) {
		p.leaveOutNIXL()
	}
	p.settleVerbs()
	p.warnOfIdleNICs()
	p.warnOfTCP()
	if p.UseEtcd {
		p.Etcd, err = p.cluster.reachEtcd(p.Timeout)
	}
	return err
}

func (p *plan) topology() backends.Topology {
	top := backends.Topology{
		Ranks: len(p.seats), Tasks: len(p.ranksByTask), Nodes: p.cluster.nodes, HoldsMPI: p.cluster.task.World != nil,
		OnGPU: p.Device == config.DeviceCUDA, SharesGPUs: p.sharesGPUs, Emulated: p.emulated,
		Ring: p.needsVerbs(), WhyNoMPI: p.cluster.task.WhyNoMPI,
	}
	for _, s := range slices.Backward(p.cluster.sites) {
		if s.WhyRDMAIsIdle != "" {
			top.NoRDMAForUCX = fmt.Sprintf("on %s, %s", s.Name, s.WhyRDMAIsIdle)
		}
		top.NoVerbs = cmp.Or(s.whyNoVerbs(), top.NoVerbs)
	}
	if top.OnGPU {
		_, top.NoGPUDirect = p.gpuDirect()
	}
	return top
}

// chooseBackend fails if the nodes' hardware calls for different ones.
func (p *plan) chooseBackend() error {
	if p.NIXLBackend != config.Auto {
		p.Backend, p.backendEvidence = nixl.Backend(p.NIXLBackend), "named by --nixl-backend"
		return nil
	}
	first := p.cluster.sites[0]
	p.Backend, p.backendEvidence = first.Backend, first.BackendEvidence
	for _, s := range p.cluster.sites {
		if s.Backend != first.Backend {
			return fmt.Errorf("the nodes disagree on NIXL's backend, and mixed ones cannot talk: %s takes %s (%s), and %s takes %s (%s); choose with --nixl-backend",
				first.Name, first.Backend, first.BackendEvidence, s.Name, s.Backend, s.BackendEvidence)
		}
	}
	return nil
}

// leaveOutNIXL drops the settings that only NIXL heeds, so that the record does not claim them.
func (p *plan) leaveOutNIXL() {
	if p.UseEtcd {
		p.warn("--use-etcd has no effect, since nixl carries no traffic")
	}
	if p.RowsPerWrite != 0 && !p.Paths.Uses(backends.Verbs) {
		p.warn("--rows-per-write has no effect, since neither nixl nor verbs carries traffic")
		p.RowsPerWrite = 0
	}
	if p.NIXLBackend != config.Auto {
		p.warn("--nixl-backend has no effect, since nixl carries no traffic")
	}
	p.UseEtcd, p.Backend, p.backendEvidence = false, "", ""
}

// warnOfIdleNICs says when the NICs that ranks are given would steer nothing.
func (p *plan) warnOfIdleNICs() {
	if (p.DiscoverNICs || p.NICs != nil) && !p.Paths.Uses(backends.Verbs) && !p.ucxUsesNetwork() && !p.Paths.OverNetwork(backends.NCCL, p.NVLinkBackend) {
		p.warn("the choice of NICs has no effect, since neither NCCL nor NIXL's UCX carries traffic between nodes")
	}
}

func (p *plan) ucxUsesNetwork() bool {
	return p.Backend == nixl.UCX && p.Paths.OverNetwork(backends.NIXL, p.NVLinkBackend)
}

// warnOfTCP names the first node whose fast network UCX will leave idle.
func (p *plan) warnOfTCP() {
	for _, s := range p.cluster.sites {
		switch {
		case p.Backend == nixl.UCX && s.Backend == nixl.Libfabric:
			p.warn(fmt.Sprintf("UCX reaches EFA only by TCP, which is far slower: on %s, %s", s.Name, s.BackendEvidence))
		case p.ucxUsesNetwork() && s.WhyRDMAIsIdle != "":
			p.warn(fmt.Sprintf("NIXL goes over TCP although %s has RDMA ports: %s", s.Name, s.WhyRDMAIsIdle))
		default:
			continue
		}
		return
	}
}

// try runs one small checked step over paths, in ranks of its own. Wrong data
// does not fail it: that is for the measurement to report, not to steer around.
func (p *plan) try(paths backends.Paths) error {
	key := fmt.Sprint(paths, p.NVLinkBackend, p.Fabric, p.ranksByTask)
	if err, tried := p.cluster.trials[key]; tried {
		return err
	}
	trial := *p
	trial.Paths, trial.Trial = paths, true
	trial.Mode, trial.Verify, trial.Cache, trial.Warmup, trial.Iters = config.ModeE2E, config.VerifyEach, config.CacheWarm, 0, 1
	trial.Inject, trial.Dump = config.Injection{}, ""
	trial.Work, _ = config.Case{Tokens: 8, Hidden: 256, TopK: min(len(p.seats), 8), ExpertsPerRank: 1}.Workload(len(p.seats))
	_, err := trial.launch(nil)
	p.cluster.trials[key] = err
	return err
}
