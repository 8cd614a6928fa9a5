package suspects

import (
	"cmp"
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/report"
)

// Evidence is what was found wrong. Every other path between ranks that took part counts as good.
type Evidence struct {
	Paths []Path
	// Partial says that some ranks had more slow paths than they could list.
	Partial bool
	Late    []LateRank
}

// A Path is a slow or failed one. Detail gives its figures, or says what failed.
type Path struct {
	From, To int
	Failed   bool
	Detail   string
}

// A LateRank is slow in its own work. Detail gives its figures.
type LateRank struct {
	Rank      int
	InKernels bool
	Detail    string
}

// A cover is a choice of parts that explain the bad paths.
type cover struct {
	*layout
	paths     []Path
	explained []bool // by path
	suspects  []report.Suspect
}

// Explain sets a record's suspects. The smallest cover is hard to find in general, but faults are
// few and each is stark, so it takes the parts that explain the most first.
func Explain(r *report.Record, e Evidence) {
	c := &cover{layout: newLayout(r)}
	for _, path := range e.Paths {
		if c.node[path.From] != nil && c.node[path.To] != nil {
			c.charge(len(c.paths), path)
			c.paths = append(c.paths, path)
		}
	}
	c.explained = make([]bool, len(c.paths))
	c.nameWhollyBadParts()
	if rest := c.unexplained(lists.Below(len(c.paths))); e.Partial && rest != nil || c.isWidespread(rest) {
		doubt(r, fmt.Sprintf("slow or failed paths that no node, NIC or link explains: %d; check the switches, and the matrix of --mode=pairs", len(rest)))
	} else {
		c.nameSharedParts()
		c.nameLinks(c.unexplained(rest))
	}
	c.nameLateRanks(e.Late)
	r.Suspects = c.suspects
}

func (c *cover) unexplained(indexes []int) (rest []int) {
	for _, i := range indexes {
		if !c.explained[i] {
			rest = append(rest, i)
		}
	}
	return rest
}

// nameWhollyBadParts takes the parts that are bad on nearly every path one way. A lower share would
// name good nodes: with 2 slow nodes of 4, the others are slow on two thirds of their paths.
func (c *cover) nameWhollyBadParts() {
	const nearlyAll = 0.9
	candidates := slices.DeleteFunc(slices.Clone(c.parts), func(p *part) bool {
		return float64(max(p.sent, p.received)) <= nearlyAll*float64(len(p.ranks)*p.peers) || !c.hasSeveralPeers(p)
	})
	slices.SortStableFunc(candidates, func(a, b *part) int { return cmp.Compare(len(b.explains), len(a.explains)) })
	// A link's paths are kept from the NICs at its ends. It is named later, unless it is one of many.
	var ofLinks []int
	for _, p := range candidates {
		switch rest := c.unexplained(p.explains); {
		case rest == nil:
		case p.kind == report.SuspectLink:
			ofLinks = append(ofLinks, rest...)
			c.settle(rest)
		default:
			c.namePart(p)
		}
	}
	for _, i := range ofLinks {
		c.explained[i] = false
	}
}

// hasSeveralPeers is false where a fault of the part could not be told from one of its only peer.
func (c *cover) hasSeveralPeers(p *part) bool {
	switch {
	case p.kind == report.SuspectLink:
		return true
	case p.kind == report.SuspectNode && !p.inside:
		return c.nodes > 2
	}
	return p.peers > 1
}

// isWidespread says that so much is slow, with no part to blame, that the fabric's shape is the likelier cause.
func (c *cover) isWidespread(rest []int) bool {
	const mostLinks, mostShare = 2, 0.25
	return len(lists.GroupBy(rest, c.endsOf)) > mostLinks && float64(len(rest)) > mostShare*float64(c.ranks*(c.ranks-1))
}

// nameSharedParts takes the parts that several of the remaining links have in common, as when
// a fault comes and goes, or noise hid some of its paths.
func (c *cover) nameSharedParts() {
	candidates := slices.DeleteFunc(slices.Clone(c.parts), func(p *part) bool { return p.kind == report.SuspectLink || !c.isShared(p) })
	open := map[*part]int{}
	for _, p := range candidates {
		open[p] = len(c.unexplained(p.explains))
	}
	// Of two parts that explain as much, the smaller is the better answer.
	slices.SortStableFunc(candidates, func(a, b *part) int {
		return cmp.Or(cmp.Compare(open[b], open[a]), cmp.Compare(len(a.ranks), len(b.ranks)))
	})
	for _, p := range candidates {
		if c.isShared(p) {
			c.namePart(p)
		}
	}
}

// isShared says that three of the remaining links end at the part, or two if that is half of its own.
func (c *cover) isShared(p *part) bool {
	own := slices.DeleteFunc(c.unexplained(p.explains), func(i int) bool { return c.isInside(i) != p.inside })
	links, possible := len(lists.GroupBy(own, c.endsOf)), c.nodes-1
	if p.inside {
		possible = p.peers
	}
	hasBothEnds := p.inside && p.kind == report.SuspectNode
	return links >= 3 || links == 2 && possible <= 4 && !hasBothEnds
}

func (c *cover) isInside(i int) bool { return c.node[c.paths[i].From] == c.node[c.paths[i].To] }

// endsOf is the same for the paths of one link: between two nodes, or two ranks of a node.
func (c *cover) endsOf(i int) [2]int {
	from, to := c.paths[i].From, c.paths[i].To
	if !c.isInside(i) {
		from, to = c.node[from].ranks[0], c.node[to].ranks[0]
	}
	return [2]int{min(from, to), max(from, to)}
}

// settle marks paths as explained, and words what is wrong with them.
func (c *cover) settle(indexes []int) (verb, detail string) {
	for _, i := range indexes {
		c.explained[i] = true
	}
	if at := slices.IndexFunc(indexes, func(i int) bool { return c.paths[i].Failed }); at >= 0 {
		return "fails", c.paths[indexes[at]].Detail
	}
	return "is slow", c.paths[indexes[0]].Detail
}

func (c *cover) namePart(p *part) {
	verb, detail := c.settle(c.unexplained(p.explains))
	bad, all, which := p.sent+p.received, 2*len(p.ranks)*p.peers, "between nodes"
	if p.inside {
		which = "inside the node"
	}
	if p.inside && p.kind == report.SuspectNode { // which has both ends of each
		bad, all = bad/2, all/2
	}
	c.suspect(p, fmt.Sprintf("%s %s on %d of its %d paths %s (%s)", c.name(p), verb, bad, all, which, detail))
}

func (c *cover) suspect(p *part, reason string) {
	c.suspects = append(c.suspects, report.Suspect{Host: c.host(p.ranks[0]), Ranks: p.ranks, Reason: reason, Kind: p.kind, Device: p.device})
}

// nameLinks names both ends of each link, since the evidence cannot tell which is at fault.
func (c *cover) nameLinks(indexes []int) {
	for _, link := range lists.GroupBy(indexes, c.endsOf) {
		first := c.paths[link[0]]
		var near, far []int
		bothWays := false
		for _, i := range link {
			from, to := c.paths[i].From, c.paths[i].To
			if c.node[from] != c.node[first.From] || c.isInside(i) && from != first.From {
				from, to = to, from
				bothWays = true
			}
			near, far = append(near, from), append(far, to)
		}
		near, far = distinct(near), distinct(far)
		from, to := c.host(first.From), c.host(first.To)
		format := "the link from %s (%s) to %s (%s) %s (%s)"
		if bothWays {
			format = "the link between %s (%s) and %s (%s) %s (%s)"
		}
		verb, detail := c.settle(link)
		reason := fmt.Sprintf(format, from, spellRanks(near), to, spellRanks(far), verb, detail)
		c.suspects = append(c.suspects,
			report.Suspect{Host: from, Ranks: near, Reason: reason, Kind: report.SuspectLink, Peer: to},
			report.Suspect{Host: to, Ranks: far, Reason: reason, Kind: report.SuspectLink, Peer: from})
	}
}

func distinct(ranks []int) []int { return slices.Compact(slices.Sorted(slices.Values(ranks))) }

// nameLateRanks names a node if all of its ranks are late, and otherwise each of them.
func (c *cover) nameLateRanks(late []LateRank) {
	for _, ofNode := range lists.GroupBy(late, func(l LateRank) *part { return c.node[l.Rank] }) {
		node := c.node[ofNode[0].Rank]
		if node == nil || c.isNamed(node) {
			continue
		}
		if len(ofNode) == len(node.ranks) {
			c.suspect(node, fmt.Sprintf("%s is late (%s: %s)", c.name(node), spellRanks([]int{ofNode[0].Rank}), ofNode[0].Detail))
			continue
		}
		for _, l := range ofNode {
			p := c.gpu[l.Rank]
			if !l.InKernels {
				p = &part{kind: report.SuspectRank, ranks: p.ranks}
			}
			if !c.isNamed(p) {
				c.suspect(p, fmt.Sprintf("%s is late (%s)", c.name(p), l.Detail))
			}
		}
	}
}

func (c *cover) isNamed(p *part) bool {
	return slices.ContainsFunc(c.suspects, func(s report.Suspect) bool { return s.Kind == p.kind && slices.Equal(s.Ranks, p.ranks) })
}
