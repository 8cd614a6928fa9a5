package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

// A ring is drawn round the origin, clockwise from the upper left.
type ring struct {
	Hosts  []ringLabel
	Links  []ringLink
	Rates  []ringLabel
	Faults []key
}

type ringLabel struct {
	X, Y                     float64
	Text, Class, Tip, Anchor string
	// TextX and TextY are where a host's name goes, outside the ring.
	TextX, TextY float64
}

// A ringLink is one cable in one PCIe domain.
type ringLink struct{ Path, Class, Tip string }

const ringRadius = 100

func rings(cases []*compare.Case) section {
	hasRing := func(r *report.Record) bool { return r.Ring != nil && len(r.Ring.Order) > 1 }
	hasFault := func(r *report.Record) bool { return hasRing(r) && drawRing(r).Faults != nil }
	return fill(section{
		ID: "ring", Title: "The ring",
		Lead: "Hosts in their order round the ring. A cable has a line for each PCIe domain, and shows the Gbit/s of its slowest one-hop path.",
	}, slices.DeleteFunc(slices.Clone(cases), func(c *compare.Case) bool { return lastWith(c, hasRing) == nil }), 2, 8, func(c *compare.Case) card {
		out := cardOf(c)
		// A fault that one repeat saw is not hidden by the next.
		out.Ring = drawRing(cmp.Or(lastWith(c, hasFault), lastWith(c, hasRing)))
		out.Legend = []key{{"sound", "sound"}, {"doubtful", "slow or unstable"}, {"broken", "down, miswired or failing"}}
		return out
	})
}

func toneOf(verdict string) string {
	switch verdict {
	case report.VerdictOK:
		return "sound"
	case report.VerdictSlow, report.VerdictUnstable:
		return "doubtful"
	}
	return "broken"
}

func drawRing(r *report.Record) *ring {
	out, order := &ring{}, r.Ring.Order
	at := func(place, radius float64) (x, y float64) {
		sin, cos := math.Sincos(2 * math.Pi * (place - 0.5) / float64(len(order)))
		return tenths(radius * sin), tenths(-radius * cos)
	}
	rates := slowestRates(r)
	for i, cable := range r.Ring.Cables[:min(len(r.Ring.Cables), len(order))] {
		for j, link := range cable.Links {
			radius := ringRadius + 7*(float64(j)-float64(len(cable.Links)-1)/2)
			x1, y1 := at(float64(i), radius)
			x2, y2 := at(float64(i+1), radius)
			out.Links = append(out.Links, ringLink{fmt.Sprintf("M%g %gA%g %[3]g 0 0 1 %g %g", x1, y1, radius, x2, y2), toneOf(link.Verdict),
				fmt.Sprintf("%s %s to %s %s: %s", cable.From, link.FromPort, cable.To, link.ToPort, link.Verdict)})
			if link.Verdict != report.VerdictOK {
				out.Faults = append(out.Faults, key{toneOf(link.Verdict), link.Message})
			}
		}
		label := ringLabel{Class: toneOf(cable.Verdict), Text: cable.Verdict}
		if rate := rates[pairOf(cable.From, cable.To)]; rate > 0 && label.Class != "broken" {
			label.Text = figures.Number(rate)
		}
		label.X, label.Y = at(float64(i)+0.5, ringRadius-32)
		if len(order) <= 12 || label.Class != "sound" {
			out.Rates = append(out.Rates, label)
		}
	}
	for i, host := range order {
		label := ringLabel{Text: clip(host), Tip: host, Anchor: "middle"}
		label.X, label.Y = at(float64(i), ringRadius)
		label.TextX, label.TextY = at(float64(i), ringRadius+20)
		if math.Abs(label.TextX) > 1 {
			label.Anchor = map[bool]string{true: "start", false: "end"}[label.TextX > 0]
		}
		for _, relay := range r.Ring.Relays {
			if slices.Contains(relay.Hosts, host) {
				label.Class, label.Tip = toneOf(relay.Verdict), relay.Message
			}
		}
		out.Hosts = append(out.Hosts, label)
	}
	for _, relay := range r.Ring.Relays {
		out.Faults = append(out.Faults, key{toneOf(relay.Verdict), relay.Message})
	}
	out.Faults = slices.Compact(out.Faults)
	return out
}

func pairOf(a, b string) [2]string { return [2]string{min(a, b), max(a, b)} }

// slowestRates is by pair of neighbours, at the largest size.
func slowestRates(r *report.Record) map[[2]string]float64 {
	var size int64
	for _, p := range r.Paths {
		size = max(size, p.Size)
	}
	rates := map[[2]string]float64{}
	for _, p := range r.Paths {
		if p.Hops == 1 && p.Size == size && p.Status == report.StatusOK && min(p.From, p.To) >= 0 && max(p.From, p.To) < len(r.Ranks) {
			pair := pairOf(r.Ranks[p.From].Host, r.Ranks[p.To].Host)
			rates[pair] = min(cmp.Or(rates[pair], p.GbitPerSecond), p.GbitPerSecond)
		}
	}
	return rates
}

// clip keeps a name's end, where hosts are numbered.
func clip(name string) string {
	const longest = 16
	if letters := []rune(name); len(letters) > longest {
		return string(letters[:longest/2-1]) + "…" + string(letters[len(letters)-longest/2:])
	}
	return name
}
