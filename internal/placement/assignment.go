package placement

import (
	"cmp"
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/job"
)

// An Assignment is everything that a task sends to one of its ranks at the start of a launch.
type Assignment struct {
	Asked    config.Case
	Resolved Resolved
	Rank     Rank
	// Plain ranks take no extra steps, and do not watch their GPU.
	Plain bool
}

// NewRun gives this task's ranks their assignments, for one launch.
func (p *Placement) NewRun(plain bool) job.Run {
	p.Cluster.launches++
	resolved := p.Resolved
	if resolved.Etcd != nil {
		// Each launch has keys of its own, so that no rank can fetch an earlier one's.
		resolved.Etcd = new(*resolved.Etcd)
		resolved.Etcd.Prefix += fmt.Sprint("/", p.Cluster.launches)
	}
	run := job.Run{Ranks: p.RanksByTask}
	for _, rank := range p.Ranks {
		if rank.Task == p.Cluster.Task.Index {
			run.Inputs = append(run.Inputs, job.Encode(Assignment{p.Asked, resolved, rank, plain}))
		}
	}
	return run
}

// Carriers are the paths that rows take, whether epbench or the engine drives them.
func (r *Resolved) Carriers() backends.Paths { return cmp.Or(r.EnginePaths, r.Paths) }

// Masked says whether --mask names this rank.
func (a *Assignment) Masked() bool { return slices.Contains(a.Asked.Mask, a.Rank.Number) }

// ExchangesWith says whether rows pass between this rank and another.
func (a *Assignment) ExchangesWith(peer int) bool {
	return peer != a.Rank.Number && !a.Masked() && !slices.Contains(a.Asked.Mask, peer)
}

// SharesNode says whether a peer runs on this rank's node.
func (a *Assignment) SharesNode(peer int) bool {
	return a.Resolved.NodeOf[peer] == a.Resolved.NodeOf[a.Rank.Number]
}

// TransportTo names the transport that carries traffic to a peer.
func (a *Assignment) TransportTo(peer int) string {
	if a.SharesNode(peer) {
		return a.Resolved.Paths.Inside
	}
	return a.Resolved.Paths.Between
}

// HopsTo counts the cables on the longest path to a peer. A switched fabric counts as one.
func (a *Assignment) HopsTo(peer int) int {
	if a.SharesNode(peer) {
		return 0
	}
	hops := 1
	if r := &a.Resolved; r.RingPaths != nil {
		for _, path := range r.RingPaths[r.NodeOf[a.Rank.Number]][r.NodeOf[peer]] {
			hops = max(hops, path.Hops)
		}
	}
	return hops
}
