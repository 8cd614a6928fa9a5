package ringbench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"epbench/internal/lists"
	"epbench/internal/quantile"
	"epbench/report"
	"epbench/ring"
)

const (
	// Messages of fullSize and more should fill a link.
	fullSize = 64 << 10
	// leastShare is the share of a port's rate that a healthy link reaches. A DGX Spark's PCIe limits one
	// domain to 55%.
	leastShare = 0.4
	// leastTwoWay is the least ratio of bidirectional to one-way bandwidth. A healthy DGX Spark has 1.9,
	// and a degraded one under 1.7.
	leastTwoWay = 1.7
)

// results are the layout and what every rank measured on it.
type results struct {
	*Layout
	outcomes []Outcome
	failures []Failure // by lane
	lags     []string  // by lane: how it stands out, if it does
}

// Fill adds the paths and the verdicts to a record that has its ranks.
func (l *Layout) Fill(r *report.Record, outcomes []Outcome, allReduce [][]time.Duration) {
	res := &results{Layout: l, outcomes: outcomes, failures: make([]Failure, len(l.lanes)), lags: make([]string, len(l.lanes))}
	var laneOf []int // by path
	for i, n := range l.lanes {
		res.failures[i] = slices.MaxFunc([]Failure{outcomes[n.From().Rank].Failures[i], outcomes[n.To().Rank].Failures[i]},
			func(a, b Failure) int { return cmp.Compare(a.Cause, b.Cause) })
		for size := range l.Sizes {
			r.Paths = append(r.Paths, res.path(i, size, false), res.path(i, size, true))
			laneOf = append(laneOf, i, i)
		}
	}
	r.MarkOutliers()
	for i, lane := range laneOf {
		p := &r.Paths[i]
		if p.Status == report.StatusOK && p.Size >= fullSize && !l.Emulated {
			p.Outlier = cmp.Or(p.Outlier, res.shortfall(lane, p))
		}
		if p.Outlier != "" {
			res.lags[lane] = fmt.Sprintf("from %s at %d bytes, %s", l.Plan.Hosts[p.From], p.Size, p.Outlier)
		}
	}
	slices.SortStableFunc(r.Paths, func(a, b report.Path) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})

	r.Ring = &report.Ring{Order: l.Plan.RingOrder(), Flipped: l.Plan.Flipped(), Cables: res.cables(), Relays: res.relays()}
	r.Ports = res.counters()
	failed := 2 * len(slices.DeleteFunc(slices.Clone(res.failures), func(f Failure) bool { return f.Cause == 0 }))
	for i, size := range l.Sizes {
		load := report.RingLoad{Size: size}
		for _, p := range r.Paths {
			if p.Size == size {
				load.AllAtOnceGbitPerSecond += p.AllAtOnceGbitPerSecond
			}
		}
		if allReduce != nil && failed == 0 {
			load.AllReduceMicros = report.Summarize(allReduce[i], time.Microsecond)
		}
		r.Ring.Loads = append(r.Ring.Loads, load)
	}
	res.conclude(r, failed)
}

// figures returns those of a lane's two directions.
func (res *results) figures(lane, size int) (out, back Figures) {
	n := res.lanes[lane]
	return res.outcomes[n.From().Rank].Figures[lane][size], res.outcomes[n.To().Rank].Figures[lane][size]
}

// twoWay sums the directions, burst by burst.
func twoWay(out, back Figures) (sums []float64) {
	for burst := range out.TwoWay {
		sums = append(sums, out.TwoWay[burst]+back.TwoWay[burst])
	}
	return sums
}

func (res *results) path(lane, size int, reversed bool) report.Path {
	n := res.lanes[lane]
	from, to, via := n.From(), n.To(), n.relays()
	out, back := res.figures(lane, size)
	if reversed {
		from, to, out, back = to, from, back, out
		slices.Reverse(via)
	}
	p := report.Path{From: from.Rank, To: to.Rank, Hops: n.Hops(), Device: from.Device, Size: res.Sizes[size], Status: cmp.Or(res.failures[lane].Text, report.StatusOK)}
	p.RemoteDevice, p.Via = to.Device, strings.Join(via, ",")
	if p.Status == report.StatusOK {
		p.LatencyMicros, p.GbitPerSecond, p.PeakGbitPerSecond = out.Latency, quantile.Median(out.OneWay), slices.Max(out.OneWay)
		p.TwoWayGbitPerSecond, p.AllAtOnceGbitPerSecond = quantile.Median(twoWay(out, back)), quantile.Median(out.AllAtOnce)
	}
	return p
}

// shortfall finds what comparing paths with each other cannot: a ring that is slow everywhere, and a path
// that is slow only when both directions run. It uses the best burst.
func (res *results) shortfall(lane int, p *report.Path) string {
	rate := slices.MinFunc(res.lanes[lane].Path, func(a, b ring.Link) int { return cmp.Compare(a.From.Rate, b.From.Rate) }).From.Rate
	if p.PeakGbitPerSecond < leastShare*rate {
		return fmt.Sprintf("bandwidth is %.1f Gbit/s, on a link rated %g", p.GbitPerSecond, rate)
	}
	out, back := res.figures(lane, slices.Index(res.Sizes, p.Size))
	if oneWay := (quantile.Median(out.OneWay) + quantile.Median(back.OneWay)) / 2; slices.Max(twoWay(out, back)) < leastTwoWay*oneWay {
		return fmt.Sprintf("bidirectional bandwidth is %.1f Gbit/s, against %.1f one way", p.TwoWayGbitPerSecond, oneWay)
	}
	return ""
}

func (res *results) counters() (all []report.Port) {
	for rank, outcome := range res.outcomes {
		for _, port := range res.ports(rank) {
			moved := outcome.Ports[port.HCA()].Moved
			all = append(all, report.Port{
				Host: port.Host, Device: port.Device, Sent: moved.SentBytes(), Received: moved.ReceivedBytes(),
				Errors: moved.Errors(), Congestion: moved.Congestion(),
			})
		}
	}
	return all
}

// conclude turns the verdicts into the record's error and warnings.
func (res *results) conclude(r *report.Record, failed int) {
	var faults []string
	say := func(verdict, message string) {
		switch verdict {
		case report.VerdictOK:
		case report.VerdictSlow, report.VerdictUnstable:
			r.Warnings = append(r.Warnings, message)
		default:
			faults = append(faults, message)
		}
	}
	for _, cable := range r.Ring.Cables {
		for _, link := range cable.Links {
			say(link.Verdict, link.Message)
		}
	}
	for _, relay := range r.Ring.Relays {
		say(relay.Verdict, relay.Message)
	}
	for _, outcome := range res.outcomes {
		r.Verified.Checked += outcome.Checked
		r.Verified.Wrong += outcome.Wrong
	}
	if failed == 0 {
		return
	}
	const mostFaults = 4
	faults = lists.Shorten(faults, mostFaults, "%d more faults are in the verdicts")
	r.Status, r.Error = report.StatusFailed, fmt.Sprintf("%d of %d paths failed: %s", failed, 2*len(res.lanes), strings.Join(faults, ". "))
	if r.Verified.Wrong > 0 {
		r.Status = report.StatusWrong
	}
}
