package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"epbench/internal/config"
	"epbench/report"
)

// A slowLink is one that is far from its fellows' usual time.
type slowLink struct {
	report.Link
	best, fellows float64
}

// slowLink names the rank that the most slow links share, or else the sender.
func (q inquiry) slowLink() *report.Blame {
	links := slices.Concat(q.slowLinks(0), q.slowLinks(1))
	// On a ring, a slow cable also slows the longer paths that cross it.
	for hops := 2; q.record.Config.Fabric == config.FabricRing && hops < q.record.World.Nodes && len(links) == 0; hops++ {
		links = q.slowLinks(hops)
	}
	if len(links) == 0 {
		return nil
	}
	slices.SortStableFunc(links, func(a, b slowLink) int { return cmp.Compare(b.best-b.fellows, a.best-a.fellows) })
	count := map[int]int{}
	for _, l := range links {
		count[l.From]++
		count[l.To]++
	}
	worst, rank := links[0], links[0].From
	if count[worst.To] > count[rank] {
		rank = worst.To
	}
	sentence := fmt.Sprintf("the link from %s to %s is slow: %s take %s, against the median link's %s", q.name(worst.From), q.name(worst.To),
		humanize.IBytes(uint64(q.witnesses[0].Evidence.Links.Size)), spellMicros(worst.best), spellMicros(worst.fellows))
	switch {
	case count[rank] == 2 && slices.ContainsFunc(links, func(l slowLink) bool { return l.From == worst.To && l.To == worst.From }):
		sentence += ", and so is the way back"
	case count[rank] > 1:
		sentence += fmt.Sprintf(", and so are other links of rank %d", rank)
	}
	return &report.Blame{Cause: report.CauseSlowLink, Rank: rank, Link: &worst.Link, Sentence: sentence}
}

func (q inquiry) slowLinks(hops int) (links []slowLink) {
	class := func(s summary) linkClass {
		if classes := s.Evidence.Links.ByHops; hops < len(classes) {
			return classes[hops]
		}
		return linkClass{}
	}
	var usual []float64
	stalls := map[int]float64{}
	for _, w := range q.witnesses {
		if stalls[w.Rank.Rank] = w.Evidence.Links.Stall; class(w).Usual > 0 {
			usual = append(usual, class(w).Usual)
		}
	}
	fellows := median(usual)
	for _, w := range q.witnesses {
		for _, l := range class(w).Slowest {
			far := report.FarSlower(l.Best, fellows, stalls[w.Rank.Rank]+stalls[l.To], hops == 0 || len(q.record.Degraded) > 0)
			if far && q.matters((l.Best-fellows)*l.Messages) {
				links = append(links, slowLink{report.Link{From: w.Rank.Rank, To: l.To}, l.Best, fellows})
			}
		}
	}
	return links
}
