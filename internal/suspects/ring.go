package suspects

import (
	"fmt"
	"slices"

	"epbench/report"
)

// ofRing goes by the ring's own verdicts, which know the cables that each path crosses.
// A host between two bad cables explains both.
func ofRing(r *report.Record) (found []report.Suspect) {
	add := func(s report.Suspect) {
		s.Ranks = []int{}
		for _, rank := range r.Ranks {
			if rank.Host == s.Host {
				s.Ranks = append(s.Ranks, rank.Rank)
			}
		}
		found = append(found, s)
	}
	for _, run := range runsOfBadCables(r.Ring.Cables) {
		if len(run) == 1 {
			cable, link := run[0], worstLink(run[0])
			add(report.Suspect{Host: cable.From, Reason: link.Message, Kind: report.SuspectLink, Device: link.FromPort, Peer: cable.To})
			add(report.Suspect{Host: cable.To, Reason: link.Message, Kind: report.SuspectLink, Device: link.ToPort, Peer: cable.From})
			continue
		}
		for i := 0; i < len(run); i += 2 {
			last := min(i+1, len(run)-1)
			in, out := run[last-1], run[last]
			add(report.Suspect{Host: in.To, Kind: report.SuspectNode, Reason: fmt.Sprintf(
				"both cables of node %s are at fault (%s from %s, %s to %s)", in.To, in.Verdict, in.From, out.Verdict, out.To)})
		}
	}
	for _, relay := range r.Ring.Relays {
		for _, host := range relay.Hosts {
			if !slices.ContainsFunc(found, func(s report.Suspect) bool { return s.Host == host && s.Kind == report.SuspectNode }) {
				add(report.Suspect{Host: host, Reason: relay.Message, Kind: report.SuspectNode})
			}
		}
	}
	return found
}

// runsOfBadCables gathers those that follow one another. If all are bad, no host stands out, so each is alone.
func runsOfBadCables(cables []report.Cable) (runs [][]report.Cable) {
	isGood := func(c report.Cable) bool { return c.Verdict == report.VerdictOK }
	start := slices.IndexFunc(cables, isGood)
	if start < 0 {
		return slices.Collect(slices.Chunk(cables, 1))
	}
	var run []report.Cable
	for _, cable := range slices.Concat(cables[start+1:], cables[:start+1]) {
		if !isGood(cable) {
			run = append(run, cable)
		} else if run != nil {
			runs = append(runs, run)
			run = nil
		}
	}
	return runs
}

func worstLink(cable report.Cable) report.CableLink {
	for _, link := range cable.Links {
		if link.Verdict == cable.Verdict {
			return link
		}
	}
	return report.CableLink{Message: fmt.Sprintf("the cable from %s to %s is %s", cable.From, cable.To, cable.Verdict)}
}
