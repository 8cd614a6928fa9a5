package placement

import (
	"fmt"

	"epbench/internal/backends"
	"epbench/internal/config"
)

// try runs one small checked step over paths, in ranks of its own. Wrong data does not fail it, because the measurement
// must report that and auto must not hide it.
func (p *Placement) try(paths backends.Paths) (whyNotRDMA string, err error) {
	key := fmt.Sprint(paths, p.Resolved.Device, p.Resolved.Backend, p.Resolved.NVLinkBackend, p.Resolved.Fabric,
		p.RanksByTask, p.Asked.NICs, p.Asked.DiscoverNICs, p.Asked.Require, p.Asked.Mask, p.Asked.QueuePairs)
	if known, tried := p.Cluster.trials[key]; tried {
		return known.whyNotRDMA, known.err
	}
	trial := *p
	trial.Resolved.Paths = paths
	trial.Resolved.Elastic = false
	trial.Asked = trialOf(p.Asked)
	trial.Resolved.Work, _ = config.Case{Tokens: 8, Hidden: 256, TopK: min(len(p.Ranks), 8), ExpertsPerRank: 1}.Workload(len(p.Ranks))
	whyNotRDMA, err = p.request.Trial(&trial)
	p.Cluster.trials[key] = trialResult{whyNotRDMA, err}
	return whyNotRDMA, err
}

type trialResult struct {
	whyNotRDMA string
	err        error
}

// trialOf turns a case into one checked step of the built-in engine, with the same network settings.
func trialOf(c config.Case) config.Case {
	c.Mode = config.ModeE2E
	c.Engine = backends.Builtin
	c.Graph = false
	c.Verify = config.VerifyEach
	c.Cache = config.CacheWarm
	c.Warmup = 0
	c.Iters = 1
	c.Inject = nil
	c.Dump = ""
	return c
}
