package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/etcd"
	"epbench/internal/job"
	"epbench/nixl"
)

// choosePaths settles the transports, and what NIXL needs if it is among them.
func (p *plan) choosePaths() error {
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
		if p.cluster.task.Broken() {
			fatal = err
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
	for _, s := range p.cluster.sites {
		if p.Backend == nixl.UCX && s.Backend == nixl.Libfabric {
			p.warn(fmt.Sprintf("UCX reaches EFA only by TCP, which is far slower: on %s, %s", s.Name, s.BackendEvidence))
			break
		}
	}
	if p.UseEtcd {
		p.Etcd, err = p.cluster.reachEtcd(p.Timeout)
	}
	return err
}

func (p *plan) topology() backends.Topology {
	top := backends.Topology{
		Ranks: len(p.seats), Tasks: len(p.ranksByTask), Nodes: p.cluster.nodes, HoldsMPI: p.cluster.task.World != nil,
		OnGPU: p.Device == config.DeviceCUDA, SharesGPUs: p.sharesGPUs, Emulated: p.emulated,
	}
	if rank := slices.IndexFunc(p.seats, func(s seat) bool { return s.GPU.Integrated || !s.GPU.GPUDirectRDMA }); top.OnGPU && rank >= 0 {
		top.NoGPUDirect = fmt.Sprintf("the %s of %s has no GPUDirect RDMA", p.seats[rank].GPU.Name, p.siteOf(rank).Name)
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
	if p.RowsPerWrite != 0 {
		p.warn("--rows-per-write has no effect, since nixl carries no traffic")
	}
	if p.NIXLBackend != config.Auto {
		p.warn("--nixl-backend has no effect, since nixl carries no traffic")
	}
	p.UseEtcd, p.RowsPerWrite, p.Backend, p.backendEvidence = false, 0, "", ""
}

// try runs one small checked step over paths, in ranks of its own. Wrong data
// does not fail it: that is for the measurement to report, not to steer around.
func (p *plan) try(paths backends.Paths) error {
	key := fmt.Sprint(paths, p.ranksByTask)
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

// reachEtcd makes sure that etcd answers every task, and gives the run a key prefix.
func (c *cluster) reachEtcd(timeout time.Duration) (*nixl.Etcd, error) {
	if c.etcd != nil {
		return c.etcd, nil
	}
	first := c.sites[0].Name
	if c.nodes == 1 {
		first = "127.0.0.1" // which is all that a stock etcd listens on
	}
	e := &nixl.Etcd{
		Endpoints: etcd.Endpoints(first),
		Prefix:    strings.TrimRight(cmp.Or(os.Getenv("NIXL_ETCD_NAMESPACE"), "/epbench"), "/") + "/" + c.sites[0].Nonce,
		// Sooner than a rank that waits for etcd would be taken for silent.
		Timeout: timeout / 2,
	}
	var problem string
	if err := etcd.Check(e.Endpoints, e.Prefix, min(e.Timeout, etcdAllowance)); err != nil {
		problem = err.Error()
	}
	problems, err := job.Allgather(c.task, problem)
	if err == nil {
		err = c.task.FirstProblem(problems)
	}
	if err != nil {
		return nil, err
	}
	c.etcd = e
	job.OnSignal(func() { _ = c.clearEtcd() })
	return e, nil
}

// etcdAllowance bounds a task's own requests, during which it answers no other task.
const etcdAllowance = 5 * time.Second

// clearEtcd removes the run's keys, since ranks that were killed could not.
func (c *cluster) clearEtcd() error {
	if c.etcd == nil || !c.task.Reports() {
		return nil
	}
	return etcd.Remove(c.etcd.Endpoints, c.etcd.Prefix, min(c.etcd.Timeout/4, etcdAllowance))
}
