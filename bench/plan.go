package bench

import (
	"fmt"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/internal/ringbench"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/workload"
	"epbench/nixl"
	"epbench/report"
)

// common is what every rank of a case is told.
type common struct {
	config.Case
	Work    workload.Workload
	Paths   backends.Paths
	NodeOf  []int // by rank
	Backend nixl.Backend
	Etcd    *nixl.Etcd
	// RingPaths are from each node to each, on a ring.
	RingPaths [][][]verbstransport.Path
	Ring      *ringbench.Setup // for that mode
	// Trial ranks only show that their paths work.
	Trial bool
}

// A plan is a case fitted to a cluster.
type plan struct {
	common
	cluster            *cluster
	ranksByTask        []int
	seats              []seat // by rank
	emulated           bool
	softRDMA           bool
	askedForFabric     bool
	ringWarnings       []string
	sharesGPUs         bool
	keepsOutput        bool // of ranks that did well too
	backendEvidence    string
	traceDigest        string
	degraded, warnings []string
	nodeNotes          map[string]int // how many of each kind there are
	phases             []job.Results  // once an elastic run is over
}

// plan is called by all tasks together, since it may try paths out.
func (c *cluster) plan(wanted config.Case) (*plan, error) {
	p := &plan{common: common{Case: wanted}, cluster: c}
	if p.Mode == config.ModeRing {
		if err := p.planRing(); err != nil {
			return nil, refusal{err}
		}
		p.warnOfFlags()
		return p, nil
	}
	if err := p.seatRanks(); err != nil {
		return nil, refusal{err}
	}
	if prepare := modeNamed(p.Mode).prepare; prepare != nil {
		if err := prepare(p); err != nil {
			return nil, err
		}
	}
	if err := p.choosePaths(); err != nil {
		return nil, err
	}
	if err := p.checkMemory(); err != nil {
		return nil, refusal{err}
	}
	p.warnOfFlags()
	return p, nil
}

func (p *plan) warnOfFlags() {
	p.warn(report.TooFewSamples(p.Samples()))
	if p.Mode != config.ModeRing && p.Hops != 0 {
		p.warn("--hops has no effect without --mode=ring")
	}
	if p.Mode != config.ModeControl && p.Test != config.TestCycle {
		p.warn("--test has no effect without --mode=control")
	}
	if p.Mode != config.ModeElastic && p.Plan != nil {
		p.warn("--plan has no effect without --mode=elastic")
	}
	if p.Transport != config.Auto && len(p.seats) > 1 && !p.Paths.Uses(p.Transport) {
		p.warn(fmt.Sprintf("--transport=%s carries no traffic, since --nvlink-backend=%s takes it all", p.Transport, p.NVLinkBackend))
	}
	if p.Inject.Kind == config.Corrupt && p.Verify == config.VerifyOff {
		p.warn("--inject=corrupt proves nothing with --verify=off")
	}
}

func (p *plan) siteOf(rank int) *site { return &p.cluster.sites[p.seats[rank].Task] }

// ranksByKernel groups the ranks that draw on the same cores and memory.
func (p *plan) ranksByKernel() [][]int {
	return groupBy(len(p.seats), func(rank int) string { return p.siteOf(rank).Kernel })
}
