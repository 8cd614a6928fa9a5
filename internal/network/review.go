package network

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/internal/lists"
	"epbench/internal/placement"
	"epbench/internal/ranges"
	"epbench/report"
)

// mostExamples keeps a large job from saying the same of every node.
const mostExamples = 4

// reviewFabric records how the fabric was used, and warns where the run had less of it than the nodes offer.
func reviewFabric(p *placement.Placement, r *report.Record, ranks []RankTraffic) {
	for _, rank := range ranks {
		r.System.TrafficClass = cmp.Or(r.System.TrafficClass, rank.TrafficClass)
		r.System.ServiceLevel = cmp.Or(r.System.ServiceLevel, rank.ServiceLevel)
		r.System.QueuePairs = max(r.System.QueuePairs, rank.Verbs.QueuePairs)
	}
	if p.Asked.QueuePairs != 0 && r.Config.QueuePairs == 0 {
		r.Warnings = append(r.Warnings, "--queue-pairs has no effect unless verbs carries traffic, and none with --mode=ring")
	}
	// The ring mode has a verdict on each port.
	if overNetwork(&p.Resolved) == "" || p.Resolved.Ring != nil {
		return
	}
	warn := func(examples []string, format string) {
		if examples != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf(format, lists.JoinFew(examples, "; ", mostExamples)))
		}
	}
	warn(otherClasses(p, ranks), "the nodes differ in traffic class or service level (%s); give all the same NCCL_IB_TC and NCCL_IB_SL")
	warn(downPorts(p), "RDMA ports that are not up carry nothing: %s; check their cables, or run epbench doctor")
	if p.Resolved.Fabric == config.FabricRing { // where the cables choose the ports
		return
	}
	var shared, uneven []string
	for _, members := range p.RanksByNode() {
		members = slices.DeleteFunc(members, func(rank int) bool { return slices.Contains(p.Asked.Mask, rank) })
		if len(members) < 2 {
			continue
		}
		node := p.Node(members[0])
		if text := sharedWhileIdle(node, members, ranks); text != "" {
			shared = append(shared, text)
		}
		if text := unevenPorts(node, members, ranks, r.Imbalance); text != "" && p.Asked.Mode != config.ModeControl {
			uneven = append(uneven, text)
		}
	}
	warn(shared, "ranks share a NIC while another idles: %s; check --nic and NCCL_IB_HCA, and that the job has all of the node's GPUs")
	advice := "--discover-nics gives each rank the NICs nearest its GPU"
	if overNetwork(&p.Resolved) == backends.MPI {
		advice = "MPI chose them, and " + advice + " under nixl or nccl"
	}
	warn(uneven, "the RDMA ports carried uneven shares: %s; "+advice)
}

// otherClasses lists each class and level with the first node that has it, unless all have the same.
func otherClasses(p *placement.Placement, ranks []RankTraffic) (examples []string) {
	spell := func(value *int) string {
		if value == nil {
			return "unset"
		}
		return fmt.Sprint(*value)
	}
	var seen []string
	for rank, s := range ranks {
		both := spell(s.TrafficClass) + " and " + spell(s.ServiceLevel)
		// A rank that an elastic run killed or never started reports nothing.
		if !slices.Contains(seen, both) && !p.Resolved.Elastic {
			seen = append(seen, both)
			examples = append(examples, both+" on "+p.Node(rank).Name)
		}
	}
	if len(examples) < 2 {
		return nil
	}
	return examples
}

// downPorts lists the ports that are down, except those that seem to be spare: the second port of a card
// that is in use, or a port of another kind than the fabric's. Those are listed too if a node with more
// active ports uses the port of that name.
func downPorts(p *placement.Placement) (examples []string) {
	mostUpWith := map[string]int{} // the most active ports of any node on which this one is active
	for _, node := range p.Cluster.Tasks {
		active := host.ActivePorts(node.NICs)
		for _, nic := range active {
			mostUpWith[nic.ID()] = max(mostUpWith[nic.ID()], len(active))
		}
	}
	for _, members := range p.RanksByNode() {
		node := p.Node(members[0])
		active, fabric := host.ActivePorts(node.NICs), host.Fabric(node.NICs)
		for _, nic := range node.NICs {
			if nic.Active() || nic.State == "" || nic.State == host.Inaccessible {
				continue
			}
			cardInUse := slices.ContainsFunc(active, func(other host.NIC) bool { return card(other) == card(nic) })
			likeFabric := fabric == nil || nic.Driver == fabric[0].Driver && nic.LinkLayer == fabric[0].LinkLayer
			if likeFabric && !cardInUse || mostUpWith[nic.ID()] > len(active) {
				examples = append(examples, fmt.Sprintf("%s of %s is %s", nic.ID(), node.Name, nic.State))
			}
		}
	}
	return examples
}

// card is a port's PCI address without the function.
func card(nic host.NIC) string {
	slot, _, _ := strings.Cut(cmp.Or(nic.PhysicalFunction, nic.PCI), ".")
	return slot
}

// sharedWhileIdle goes by the NICs that the ranks were given, and is empty where the libraries chose.
func sharedWhileIdle(node *placement.Node, members []int, ranks []RankTraffic) string {
	users := map[string][]int{}
	var busiest string
	for _, rank := range members {
		for _, nic := range ranks[rank].NICs {
			users[nic] = append(users[nic], rank)
			if len(users[nic]) > len(users[busiest]) {
				busiest = nic
			}
		}
	}
	var idle []string
	for _, nic := range host.Fabric(node.NICs) {
		if users[nic.ID()] == nil {
			idle = append(idle, nic.ID())
		}
	}
	if len(users) >= len(members) || len(users[busiest]) < 2 || idle == nil {
		return ""
	}
	return fmt.Sprintf("on %s, ranks %s share %s, and none has %s", node.Name, ranges.Spell(users[busiest]), busiest, strings.Join(idle, " or "))
}

// unevenPorts checks the counters where the libraries chose the NICs. It is empty unless the busiest port
// carried over 1.5 times what it would with the ranks spread evenly.
func unevenPorts(node *placement.Node, members []int, ranks []RankTraffic, imbalance float64) string {
	// Fewer bytes than enough may be only a library's connection set-up.
	const tolerance, enough = 1.5, 64 << 10
	var count *PortCount
	var rows, mostRows float64
	for _, rank := range members {
		count = cmp.Or(count, ranks[rank].Count)
		rows += ranks[rank].OffNode
		mostRows = max(mostRows, ranks[rank].OffNode)
	}
	if count == nil || ranks[members[0]].NICs != nil {
		return ""
	}
	fabric := host.Fabric(node.NICs)
	var ports int
	var total, most uint64
	var busiest string
	for _, port := range count.Ports {
		if !slices.ContainsFunc(fabric, func(n host.NIC) bool { return n.ID() == port.Device }) {
			continue
		}
		ports++
		bytes := port.Sent + port.Received
		total += bytes
		if bytes > most {
			most = bytes
			busiest = port.Device
		}
	}
	if total < enough {
		return ""
	}
	ranksOnAPort := (len(members) + ports - 1) / ports
	fairShare := float64(ranksOnAPort) / float64(len(members))
	// A rank with more rows than others, to send or to receive, rightly loads its port more.
	skew := max(1, imbalance)
	if rows > 0 {
		skew = max(skew, mostRows*float64(len(members))/rows)
	}
	share := float64(most) / float64(total)
	if share <= tolerance*skew*fairShare {
		return ""
	}
	return fmt.Sprintf("%s of %s carried %.0f%% of the bytes on %d ports", busiest, node.Name, 100*share, ports)
}
