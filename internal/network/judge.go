package network

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/lists"
	"epbench/internal/placement"
	"epbench/report"
)

// leastShare is the share of a node's off-node bytes that its RDMA ports must count. Headers put the true
// figure above 1, and the routings of warm-up steps may put it a little below.
const leastShare = 0.8

// A nodeTraffic is the bytes that a node's RDMA ports counted, and the bytes of its ranks' rows.
type nodeTraffic struct {
	*placement.Node
	count                *PortCount
	sent, received, rows float64
}

// RankTraffic is a rank's Report, and the bytes of its rows that left it, and its node, in a mean step.
type RankTraffic struct {
	Report
	OffRank, OffNode float64
}

// Judge adds the NICs' counters to the record, and fails it if they do not satisfy --require.
func Judge(p *placement.Placement, r *report.Record, ranks []RankTraffic) {
	reviewFabric(p, r, ranks)
	for _, s := range ranks {
		r.System.GPUDirect = max(r.System.GPUDirect, s.Verbs.GPUDirect) // peermem if any rank took it
	}
	whyUnconfirmed := confirmGPUDirect(r, ranks)
	if !p.Resolved.UsesNetwork() {
		if p.Asked.Require != "" {
			r.Warnings = append(r.Warnings, "--require has no effect, since no traffic leaves the node; "+
				"--nvlink-backend=none would send it through the NICs")
		}
		return
	}
	nodes := trafficByNode(p, ranks)
	recordPorts(p, r, nodes)

	transport := networkTransport(p)
	whyNot, idle := whyNotRDMA(nodes, transport, leastShare)
	if transport == backends.Verbs { // verbs can use nothing but RDMA
		whyNot = ""
		idle = false
	}
	if hosts := nvlinkedHosts(r); hosts != "" {
		switch {
		case transport == backends.NCCL && idle:
			whyNot = hosts + " share an NVLink domain, which NCCL prefers to the NICs; set NCCL_MNNVL_ENABLE=0 to use the NICs"
		case transport != backends.NCCL && p.Engine.UsesFabric:
			r.Warnings = append(r.Warnings, fmt.Sprintf(
				"%s share an NVLink domain, which %s does not use between nodes; --transport=nccl does", hosts, transport))
		}
	}
	if idle {
		r.Warnings = append(r.Warnings, "traffic between nodes did not go by RDMA: "+whyNot)
	}
	if p.Asked.Require == config.RequireGPUDirect {
		whyNot = cmp.Or(whyNot, whyUnconfirmed, whyNotGPUDirect(p, r))
	}
	if p.Asked.Require != "" && whyNot != "" && r.Status == report.StatusOK {
		r.Status = report.StatusFailed
		r.Error = fmt.Sprintf("--require=%s: %s", p.Asked.Require, whyNot)
	}
}

// trafficByNode omits nodes on which no rank survived or took steps.
func trafficByNode(p *placement.Placement, ranks []RankTraffic) (nodes []nodeTraffic) {
	for _, members := range p.RanksByNode() {
		node := nodeTraffic{Node: p.Node(members[0])}
		for _, rank := range members {
			node.count = cmp.Or(node.count, ranks[rank].Count)
			if p.Cluster.Nodes == 1 { // where the rows go out and come back through its own NICs
				node.rows += ranks[rank].OffRank
			}
			node.rows += ranks[rank].OffNode
		}
		if node.count == nil {
			continue
		}
		node.rows *= float64(node.count.Steps)
		for _, port := range node.count.Ports {
			node.sent += float64(port.Sent)
			node.received += float64(port.Received)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func recordPorts(p *placement.Placement, r *report.Record, nodes []nodeTraffic) {
	var sent float64
	var faults []string
	for _, node := range nodes {
		for _, port := range node.count.Ports {
			port.Host = node.Name
			r.Ports = append(r.Ports, port)
			if len(port.Errors) > 0 && !p.Resolved.Elastic { // where writes to killed ranks are expected to fail
				faults = append(faults, port.Trouble())
			}
		}
		sent += node.sent
		if node.count.Software {
			r.System.Emulated = true
			r.Degraded = lists.AppendNew(r.Degraded, placement.SoftRDMANote)
		}
	}
	if len(faults) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("error counters rose on %d of %d RDMA ports, such as %s", len(faults), len(r.Ports), faults[0]))
	}
	// A checked step has both halves, whatever the mode.
	sameSteps := p.Asked.Verify != config.VerifyEach || p.Asked.Mode == config.ModeE2E
	if r.Bytes != nil && r.Ports != nil && sameSteps && nodes[0].count.Steps > 0 {
		r.Bytes.NIC = new(sent / float64(nodes[0].count.Steps) / float64(len(p.Ranks)-len(p.Asked.Mask)))
	}
}

// whyNotRDMA is empty if the counters show that the traffic used RDMA. Idle says that the ports were up,
// but counted less than the given share of it.
func whyNotRDMA(nodes []nodeTraffic, transport string, share float64) (whyNot string, idle bool) {
	var sent, rows float64
	for _, n := range nodes {
		switch {
		case !n.HasRDMA:
			return n.Name + " has no active RDMA port", false
		case n.count.Ports == nil:
			return "the RDMA ports of " + n.Name + " have no byte counters to show what they carried", false
		}
		sent += n.sent
		rows += n.rows
	}
	// A node's rows go out in dispatch, and come in in combine.
	short := slices.IndexFunc(nodes, func(n nodeTraffic) bool {
		return n.sent+n.received < share*n.rows || n.count.Steps == 0 && n.sent == 0
	})
	const advice = "; %s probably used TCP, so check its settings and that it was built with RDMA"
	switch {
	case nodes == nil:
		return "no rank survived to read the RDMA ports' counters", false
	case short >= 0 && nodes[short].sent+nodes[short].received == 0:
		return fmt.Sprintf("the RDMA ports of %s are up and carried nothing"+advice, nodes[short].Name, transport), true
	case short >= 0:
		n := nodes[short]
		return fmt.Sprintf("the RDMA ports of %s carried only %s, but its ranks exchanged %s with other nodes"+advice, n.Name, inBytes(n.sent+n.received), inBytes(n.rows), transport), true
	case sent < share*rows:
		return fmt.Sprintf("the RDMA ports sent only %s, but the ranks sent %s to other nodes"+advice, inBytes(sent), inBytes(rows), transport), true
	}
	return "", false
}

func inBytes(n float64) string { return humanize.Bytes(uint64(n)) }
