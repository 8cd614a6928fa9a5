package ringbench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"epbench/report"
	"epbench/ring"
)

// relays attributes to forwarding those faults of multi-hop lanes that no link explains.
func (res *results) relays() []report.Relay {
	order := make([]int, len(res.lanes))
	for i := range order {
		order[i] = i
	}
	// A short lane names its relay exactly, which then explains longer ones.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(res.lanes[a].Hops(), res.lanes[b].Hops()) })
	relays := []report.Relay{}
	for _, i := range order {
		relay, atFault := res.judgeRelay(i)
		explains := func(known report.Relay) bool {
			return known.Verdict == relay.Verdict && !slices.ContainsFunc(known.Hosts, func(h string) bool { return !slices.Contains(relay.Hosts, h) })
		}
		if atFault && (res.failures[i].Cause == NoRoute || !slices.ContainsFunc(relays, explains)) {
			relays = append(relays, relay)
		}
	}
	return relays
}

func (res *results) judgeRelay(lane int) (relay report.Relay, atFault bool) {
	n, failure := res.lanes[lane], res.failures[lane]
	anyLink := func(holds func(ring.Link) bool) bool { return slices.ContainsFunc(n.Path, holds) }
	broken := anyLink(func(link ring.Link) bool { return res.failures[res.direct(link)].Cause != 0 || res.dropped(link) })
	relay.Hosts = n.relays()
	hosts, path := strings.Join(relay.Hosts, " or "), fmt.Sprintf("the path from %v to %v", n.From(), n.To())
	switch {
	case n.Hops() == 1 || broken:
		return relay, false
	case failure.Cause == NoRoute:
		lacking := n.To()
		if res.outcomes[n.From().Rank].Failures[lane].Cause == NoRoute {
			lacking = n.From()
		}
		relay.Hosts, relay.Verdict = []string{lacking.Host}, report.VerdictForwarding
		relay.Message = fmt.Sprintf("forwarding is not set up on %s: %s; epbench ring plan lists the routes, and --hops=1 tests without them", lacking.Host, failure.Text)
	case failure.Cause == Damaged:
		relay.Verdict, relay.Message = report.VerdictWrong, fmt.Sprintf("the path through %s delivered %s", hosts, failure.Text)
	case failure.Cause != 0:
		relay.Verdict = report.VerdictForwarding
		relay.Message = fmt.Sprintf("forwarding fails on %s: %s passes no traffic, though each of its links works; epbench ring plan lists the routes and rules that it needs", hosts, path)
	case res.lags[lane] != "" && !anyLink(func(link ring.Link) bool { return res.lags[res.direct(link)] != "" }):
		relay.Verdict = report.VerdictSlow
		relay.Message = fmt.Sprintf("forwarding is slow on %s: %s; if out_of_sequence or packet_seq_err rose, the relay's queue is overflowing", hosts, res.lags[lane])
	default:
		return relay, false
	}
	return relay, true
}
