package ringbench

import (
	"fmt"
	"slices"

	"epbench/report"
	"epbench/ring"
)

var bestToWorst = []string{
	report.VerdictOK, report.VerdictSlow, report.VerdictUnstable, report.VerdictWrong,
	report.VerdictFailed, report.VerdictMiswired, report.VerdictDown,
}

func (res *results) cables() (cables []report.Cable) {
	for _, links := range res.Plan.Cables {
		cable := report.Cable{From: links[0].From.Host, To: links[0].To.Host, Verdict: report.VerdictOK}
		for _, link := range links {
			judged := report.CableLink{Domain: link.From.Domain, FromPort: link.From.Netdev, ToPort: link.To.Netdev}
			judged.Verdict, judged.Message = res.judge(link)
			for i, n := range res.lanes {
				if n.crosses(link) {
					judged.Paths += 2
					if res.failures[i].Cause != 0 {
						judged.Failed += 2
					}
				}
			}
			if slices.Index(bestToWorst, judged.Verdict) > slices.Index(bestToWorst, cable.Verdict) {
				cable.Verdict = judged.Verdict
			}
			cable.Links = append(cable.Links, judged)
		}
		cables = append(cables, cable)
	}
	return cables
}

func (res *results) seen(port ring.End) Port { return res.outcomes[port.Rank].Ports[port.HCA()] }

// dropped says whether a link lost its carrier during the run.
func (res *results) dropped(link ring.Link) bool {
	return slices.ContainsFunc([]Port{res.seen(link.From), res.seen(link.To)}, func(p Port) bool {
		return p.Down || p.Moved["carrier_changes"] > 0 || p.Moved["link_downed"] > 0
	})
}

// silent says whether a link has had a carrier throughout, and yet passes no writes.
func (res *results) silent(link ring.Link) bool {
	return res.failures[res.direct(link)].Cause == Silent && !res.dropped(link)
}

// judge gives a link its verdict from the lane that crosses only that link. Longer lanes could fail for
// other reasons.
func (res *results) judge(link ring.Link) (verdict, message string) {
	lane := res.direct(link)
	say := func(verdict, format string, args ...any) (string, string) {
		return verdict, fmt.Sprintf("the link %v %s", link, fmt.Sprintf(format, args...))
	}
	switch failure := res.failures[lane]; {
	case failure.Cause == Damaged:
		return say(report.VerdictWrong, "delivered %s", failure.Text)
	case failure.Cause == Down:
		return say(report.VerdictDown, "is down; reseat its cable, or replace it")
	case res.dropped(link) && res.failsAcross(link):
		return say(report.VerdictDown, "went down during the run; reseat its cable, or replace it")
	case res.dropped(link):
		return say(report.VerdictUnstable, "lost its carrier during the run; reseat its cable")
	case res.silent(link):
		verdict, why := res.judgeSilence(link)
		return say(verdict, "%s", why)
	case failure.Cause != 0:
		return say(report.VerdictFailed, "cannot be used: %s", failure.Text)
	case res.lags[lane] != "":
		return say(report.VerdictSlow, "is slow: %s; reseat its cable, and restart both hosts if that does not help", res.lags[lane])
	}
	return report.VerdictOK, ""
}

func (res *results) failsAcross(link ring.Link) bool {
	for i, n := range res.lanes {
		if res.failures[i].Cause != 0 && n.crosses(link) {
			return true
		}
	}
	return false
}

// judgeSilence tells plugs in the wrong ports from a link that is at fault itself.
func (res *results) judgeSilence(link ring.Link) (verdict, why string) {
	var moves []string
	heard := false
	for _, way := range []ring.Link{link, {From: link.To, To: link.From}} {
		other, found := res.portOf(res.seen(way.From).Hears)
		heard = heard || found
		if found && other != way.To {
			// Of the two ends, the better advice is the one that stays on one host.
			move := fmt.Sprintf("the cable from %v ends at %v; move that plug to %v", way.From, other, way.To)
			moves = append(moves, move)
			if other.Rank == way.To.Rank {
				moves = []string{move}
			}
		}
	}
	const mismatch = "has plugs that do not match its addresses"
	switch {
	case moves != nil:
		return report.VerdictMiswired, mismatch + ": " + moves[0]
	case !heard && res.silentCables() > 1: // a plug in the wrong port takes another's place
		return report.VerdictMiswired, "probably " + mismatch + ", as it and another have a carrier and yet pass nothing; follow the cables by hand"
	}
	return report.VerdictFailed, fmt.Sprintf("has a carrier but passes no writes (%s); check both ends' MTU and filters, and then the cable", res.failures[res.direct(link)].Text)
}

func (res *results) portOf(plug *Plug) (ring.End, bool) {
	if plug != nil {
		for _, port := range res.ports(plug.Rank) {
			if port.HCA() == plug.HCA {
				return port, true
			}
		}
	}
	return ring.End{}, false
}

// silentCables counts those that are silent in every domain.
func (res *results) silentCables() (count int) {
	for _, links := range res.Plan.Cables {
		if !slices.ContainsFunc(links, func(link ring.Link) bool { return !res.silent(link) }) {
			count++
		}
	}
	return count
}
