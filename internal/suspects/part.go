package suspects

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/lists"
	"epbench/internal/ranges"
	"epbench/report"
)

// A part is something that may be at fault, with the bad paths that depend on it.
type part struct {
	kind, device string
	// ranks are all on one host. For a link, they are those at one end.
	ranks []int
	// inside says that the part is judged by its paths inside the node, and not by those that leave it.
	inside bool
	// peers is how many ranks each of its own has such a path to.
	peers int
	// sent and received count those of them that are bad.
	sent, received int
	// explains holds the indexes of all the bad paths that would go with the part.
	explains []int
}

// A layout has the parts that each rank depends on.
type layout struct {
	record *report.Record
	// These are by rank, and nil for a masked one. A rank has no nic of its own if its whole node shares it.
	node, interior, nic, gpu []*part
	links                    map[[2]*part]*part
	// parts has the larger kinds first.
	parts        []*part
	ranks, nodes int
}

func newLayout(r *report.Record) *layout {
	n := len(r.Ranks)
	l := &layout{
		record: r, links: map[[2]*part]*part{},
		node: make([]*part, n), interior: make([]*part, n), nic: make([]*part, n), gpu: make([]*part, n),
	}
	active := slices.DeleteFunc(lists.Below(n), func(rank int) bool { return r.Ranks[rank].Masked })
	byHost := lists.GroupBy(active, l.host)
	l.ranks, l.nodes = len(active), len(byHost)
	for _, ranks := range byHost {
		l.add(l.node, &part{kind: report.SuspectNode, ranks: ranks, peers: l.ranks - len(ranks)})
		l.add(l.interior, &part{kind: report.SuspectNode, ranks: ranks, peers: len(ranks) - 1, inside: true})
	}
	for _, ranks := range byHost {
		for _, sharing := range lists.GroupBy(ranks, l.nicKey) {
			if len(sharing) < len(ranks) {
				l.add(l.nic, &part{kind: report.SuspectNIC, device: l.nics(sharing[0]), ranks: sharing, peers: l.ranks - len(ranks)})
			}
		}
		for _, rank := range ranks {
			own := &part{kind: report.SuspectRank, device: r.Ranks[rank].GPU, ranks: []int{rank}, peers: len(ranks) - 1, inside: true}
			if own.device != "" {
				own.kind = report.SuspectGPU
			}
			l.add(l.gpu, own)
		}
	}
	return l
}

func (l *layout) add(byRank []*part, p *part) {
	l.parts = append(l.parts, p)
	for _, rank := range p.ranks {
		byRank[rank] = p
	}
}

func (l *layout) host(rank int) string { return l.record.Ranks[rank].Host }

func (l *layout) nics(rank int) string { return strings.Join(l.record.Ranks[rank].NICs, "+") }

// nicKey takes each rank to have a NIC of its own where a library chose them.
func (l *layout) nicKey(rank int) string {
	if names := l.nics(rank); names != "" {
		return names
	}
	return fmt.Sprint("rank ", rank)
}

// charge holds a bad path against each part that it depends on.
func (l *layout) charge(index int, path Path) {
	inside := l.node[path.From] == l.node[path.To]
	for _, byRank := range [][]*part{l.node, l.interior, l.nic, l.gpu} {
		from, to := byRank[path.From], byRank[path.To]
		from.charge(index, inside, 1, 0)
		to.charge(index, inside, 0, 1)
	}
	if inside {
		return
	}
	first, second := l.node[path.From], l.node[path.To]
	if first.ranks[0] < second.ranks[0] {
		l.link(first, second).charge(index, false, 1, 0)
	} else {
		l.link(second, first).charge(index, false, 0, 1)
	}
}

func (p *part) charge(index int, inside bool, sent, received int) {
	if p == nil {
		return
	}
	judgedBy := inside == p.inside
	if judgedBy {
		p.sent += sent
		p.received += received
	}
	// A slow GPU also slows its paths out of the node, and a node takes all its paths with it.
	alsoExplains := p.kind != report.SuspectNIC && (p.kind != report.SuspectNode || !p.inside)
	if (judgedBy || alsoExplains) && (len(p.explains) == 0 || p.explains[len(p.explains)-1] != index) {
		p.explains = append(p.explains, index)
	}
}

func (l *layout) link(first, second *part) *part {
	key := [2]*part{first, second}
	if l.links[key] == nil {
		l.links[key] = &part{kind: report.SuspectLink, ranks: first.ranks, peers: len(second.ranks)}
		l.parts = append(l.parts, l.links[key])
	}
	return l.links[key]
}

// name is the part as a sentence gives it.
func (l *layout) name(p *part) string {
	host, ranks := l.host(p.ranks[0]), spellRanks(p.ranks)
	switch {
	case p.kind == report.SuspectNode:
		return "node " + host
	case p.kind == report.SuspectNIC && p.device != "":
		return fmt.Sprintf("NIC %s of %s (%s)", p.device, host, ranks)
	case p.kind == report.SuspectNIC:
		return fmt.Sprintf("the NIC of %s (%s)", ranks, host)
	case p.kind == report.SuspectGPU:
		return fmt.Sprintf("the GPU of %s (%s)", ranks, host)
	}
	return fmt.Sprintf("%s (%s)", ranks, host)
}

func spellRanks(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	return "ranks " + ranges.Brief(ranks)
}
