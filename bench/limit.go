package bench

import (
	"cmp"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/placement"
	"epbench/internal/transport"
	"epbench/report"
)

// A flow is the bytes, in a mean step's timed halves, of a rank's own tokens and of the tokens that
// come to its experts. In each half the two travel in opposite directions, which a link carries at once.
type flow struct{ Own, Others float64 }

func (f flow) plus(g flow) flow { return flow{f.Own + g.Own, f.Others + g.Others} }

func (f flow) busierDirection() float64 { return max(f.Own, f.Others) }

// flows are a rank's traffic with the other ranks of its node, and with those of other nodes.
type flows struct{ OnNode, OffNode flow }

// countFlows tells each rank what this one sent it. All ranks call it together, masked ones included.
func (s *stepper) countFlows() error {
	w := s.worker
	// No rate can be known for the memory of one node's CPUs.
	if w.assignment.Plain || w.resolved.Device == config.DeviceCPU && !w.resolved.UsesNetwork() {
		return nil
	}
	bytesTo := make([]float64, s.group.Size())
	bytesPerRow := float64(s.timedBytesPerCopy()) / float64(s.asked.Iters)
	for routing, uses := range s.routingUses() {
		for peer, load := range s.pool.Loads[routing] {
			bytesTo[peer] += float64(uses*s.pool.Carried(load).Rows) * bytesPerRow
		}
	}
	bytesFrom, err := transport.Alltoall(s.group, bytesTo)
	if err != nil {
		return err
	}
	own := &w.summary.Flows
	for peer := range bytesTo {
		switch withPeer := (flow{bytesTo[peer], bytesFrom[peer]}); {
		case !w.assignment.ExchangesWith(peer):
		case w.assignment.SharesNode(peer):
			own.OnNode = own.OnNode.plus(withPeer)
		default:
			own.OffNode = own.OffNode.plus(withPeer)
		}
	}
	if s.sendsOneCopyPerNode() {
		own.OffNode = flow{Own: s.copiesToOtherNodes() * bytesPerRow}
	}
	return nil
}

// sendsOneCopyPerNode says whether the library may pass a token on inside the node that it
// reaches, as DeepEP's high-throughput kernels do. An all-to-all of NCCL or gloo does not.
func (s *stepper) sendsOneCopyPerNode() bool {
	between := s.worker.resolved.EnginePaths.Between
	return s.pool.Protocol == engine.HT && !slices.Contains([]string{"", backends.NCCL, "gloo"}, between)
}

// copiesToOtherNodes counts the distinct (token, node) of all timed steps, less those of this rank's node.
func (s *stepper) copiesToOtherNodes() (copies float64) {
	a := s.worker.assignment
	nodeOf := slices.Clone(a.Resolved.NodeOf)
	for peer := range nodeOf {
		if a.SharesNode(peer) || !a.ExchangesWith(peer) {
			nodeOf[peer] = -1
		}
	}
	for routing, uses := range s.routingUses() {
		for _, load := range s.pool.Count(s.pool.Routings[routing].Picks, nodeOf) {
			copies += float64(uses * load.Rows)
		}
		_ = s.group.Working() // a job that has failed says so again when the results go
	}
	return copies
}

// limitOf returns nil if no steps moved bytes between ranks, or if neither a rate nor a bare transfer is known.
func limitOf(p *placement.Placement, r *report.Record, summaries []summary) *report.Limit {
	if r.Bytes == nil || r.Bytes.OffRank == 0 || r.StepMicros.P50 == 0 {
		return nil
	}
	onNICs, onNVLink := routeFlows(p, r, summaries)
	limits, known := nicLimits(p, r, onNICs)
	limits = append(limits, nvlinkLimits(r, onNVLink)...)
	// NVLink's rate alone would say little of a step that also crosses a network of unknown rate.
	if !known || limits == nil {
		limits = bareLimits(r)
	}
	if limits == nil {
		return nil
	}
	limit := slices.MaxFunc(limits, func(a, b report.Limit) int { return cmp.Compare(a.StepMicros, b.StepMicros) })
	limit.Share = limit.StepMicros / r.StepMicros.P50
	return &limit
}

// routeFlows gives, by rank, the traffic on its NICs and that on its NVLink.
func routeFlows(p *placement.Placement, r *report.Record, summaries []summary) (onNICs, onNVLink []flow) {
	paths := p.Resolved.Carriers()
	insideByNICs := paths.Inside == backends.Verbs || p.Resolved.NVLinkBackend == config.NVLinkNone
	insideByNVLink := !p.SharesGPUs && !paths.Stages(paths.Inside)
	// NCCL and the libraries prefer NVLink between nodes too. epbench's other transports do not use it there.
	betweenByNVLink := (paths.Between == backends.NCCL || !p.Engine.UsesFabric) && oneNVLinkDomain(r) && !portsCarriedRows(r)
	onNICs, onNVLink = make([]flow, len(summaries)), make([]flow, len(summaries))
	for rank := range summaries {
		own := summaries[rank].Flows
		if betweenByNVLink {
			onNVLink[rank] = own.OffNode
		} else {
			onNICs[rank] = own.OffNode
		}
		if insideByNICs {
			onNICs[rank] = onNICs[rank].plus(own.OnNode)
		} else if insideByNVLink {
			onNVLink[rank] = onNVLink[rank].plus(own.OnNode)
		}
	}
	return onNICs, onNVLink
}

func oneNVLinkDomain(r *report.Record) bool {
	return !slices.ContainsFunc(r.Ranks, func(rank report.Rank) bool {
		return rank.GPUInfo == nil || rank.GPUInfo.NVLinkDomain == "" || rank.GPUInfo.NVLinkDomain != r.Ranks[0].GPUInfo.NVLinkDomain
	})
}

// portsCarriedRows says whether the RDMA ports' counters show most of the bytes that left the nodes.
func portsCarriedRows(r *report.Record) bool {
	return r.Bytes.NIC != nil && *r.Bytes.NIC > r.Bytes.OffNode/2
}

// nicLimits has one limit for each set of ranks that share their NICs. Known is false if some of their traffic has no rate.
func nicLimits(p *placement.Placement, r *report.Record, byRank []flow) (limits []report.Limit, known bool) {
	type nicSet struct {
		node  int
		names string
	}
	busy := slices.DeleteFunc(lists.Below(len(byRank)), func(rank int) bool { return byRank[rank] == flow{} })
	setOf := func(rank int) nicSet { return nicSet{p.Resolved.NodeOf[rank], strings.Join(r.Ranks[rank].NICs, ",")} }
	for _, ranks := range lists.GroupBy(busy, setOf) {
		rate := nicRate(p.Node(ranks[0]), r.Ranks[ranks[0]].NICs)
		if rate == 0 {
			return nil, false
		}
		var all flow
		for _, rank := range ranks {
			all = all.plus(byRank[rank])
		}
		busiest := slices.MaxFunc(ranks, func(a, b int) int { return cmp.Compare(byRank[a].busierDirection(), byRank[b].busierDirection()) })
		limit := limitAt(report.LimitNIC, busiest, all, rate)
		if len(ranks) > 1 {
			limit.SharedBy = len(ranks)
		}
		limits = append(limits, limit)
	}
	return limits, true
}

// nicRate is in GB/s. With no names the libraries chose, and could have used all of the node's NICs.
// A device that the kernel plays has only a nominal rate, which does not count.
func nicRate(node *placement.Node, names []string) (rate float64) {
	const bitsPerByte = 8
	for _, nic := range node.NICs {
		if nic.Active() && !nic.Software() && (len(names) == 0 || slices.Contains(names, nic.ID())) {
			rate += nic.Rate / bitsPerByte
		}
	}
	return rate
}

func nvlinkLimits(r *report.Record, byRank []flow) (limits []report.Limit) {
	for rank, traffic := range byRank {
		if gpu := r.Ranks[rank].GPUInfo; gpu != nil && gpu.NVLinkGBPerSecond > 0 && traffic != (flow{}) {
			limits = append(limits, limitAt(report.LimitNVLink, rank, traffic, gpu.NVLinkGBPerSecond))
		}
	}
	return limits
}

func limitAt(by string, rank int, traffic flow, gbPerSecond float64) report.Limit {
	bytesPerMicro := 1000 * gbPerSecond
	return report.Limit{By: by, Rank: &rank, GBPerSecond: gbPerSecond, StepMicros: traffic.busierDirection() / bytesPerMicro}
}

// bareLimits has each rank's bare transfer, if the diagnosis timed it.
func bareLimits(r *report.Record) (limits []report.Limit) {
	for _, rank := range r.Ranks {
		if rank.Split == nil {
			continue
		}
		limit := report.Limit{By: report.LimitBare}
		for _, half := range []*report.Split{rank.Split.Dispatch, rank.Split.Combine} {
			if half != nil {
				limit.StepMicros += half.Bare
			}
		}
		limits = append(limits, limit)
	}
	return limits
}
