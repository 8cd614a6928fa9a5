package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"epbench/internal/config"
	"epbench/internal/quantile"
	"epbench/report"
)

// A slowLink is one that is far slower than the typical link with as many hops.
type slowLink struct {
	report.Link
	best, typical float64
}

// slowLink names the rank that the most slow links share, or else the sender.
func (a analysis) slowLink() *report.Blame {
	links := slices.Concat(a.slowLinks(0), a.slowLinks(1))
	// On a ring, a slow cable also slows the longer paths that cross it.
	for hops := 2; a.record.Config.Fabric == config.FabricRing && hops < a.record.World.Nodes && len(links) == 0; hops++ {
		links = a.slowLinks(hops)
	}
	if len(links) == 0 {
		return nil
	}
	slices.SortStableFunc(links, func(a, b slowLink) int { return cmp.Compare(b.best-b.typical, a.best-a.typical) })
	count := map[int]int{}
	for _, l := range links {
		count[l.From]++
		count[l.To]++
	}
	worst, rank := links[0], links[0].From
	if count[worst.To] > count[rank] {
		rank = worst.To
	}
	sentence := fmt.Sprintf("the link from %s to %s is slow: %s take %s, against the median link's %s", a.name(worst.From), a.name(worst.To),
		humanize.IBytes(uint64(a.samples[0].Evidence.Links.Size)), spellMicros(worst.best), spellMicros(worst.typical))
	switch {
	case count[rank] == 2 && slices.ContainsFunc(links, func(l slowLink) bool { return l.From == worst.To && l.To == worst.From }):
		sentence += ", and so is the way back"
	case count[rank] > 1:
		sentence += fmt.Sprintf(", and so are other links of rank %d", rank)
	}
	return &report.Blame{Cause: report.CauseSlowLink, Rank: rank, Link: &worst.Link, Sentence: sentence}
}

func (a analysis) slowLinks(hops int) (links []slowLink) {
	class := func(s Sample) linkClass {
		if classes := s.Evidence.Links.ByHops; hops < len(classes) {
			return classes[hops]
		}
		return linkClass{}
	}
	var usual []float64
	stalls := map[int]float64{}
	for _, sample := range a.samples {
		stalls[sample.Rank.Rank] = sample.Evidence.Links.Stall
		if class(sample).Usual > 0 {
			usual = append(usual, class(sample).Usual)
		}
	}
	typical := quantile.Median(usual)
	for _, sample := range a.samples {
		for _, l := range class(sample).Slowest {
			far := report.FarSlower(l.Best, typical, stalls[sample.Rank.Rank]+stalls[l.To], hops == 0 || len(a.record.Degraded) > 0)
			if far && a.matters((l.Best-typical)*l.Messages) {
				links = append(links, slowLink{report.Link{From: sample.Rank.Rank, To: l.To}, l.Best, typical})
			}
		}
	}
	return links
}
