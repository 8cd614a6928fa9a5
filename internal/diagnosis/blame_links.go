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

// linkFindings are the slow links, the slowest first.
type linkFindings struct {
	slow []slowLink
	// noisy counts those that would be slow but for their ranks' stalls.
	noisy int
	// partial says that some rank may have more than it listed.
	partial bool
}

// slowLink names the rank that the most slow links share, or else the sender.
func (a analysis) slowLink(links []slowLink) *report.Blame {
	if len(links) == 0 {
		return nil
	}
	count := map[int]int{}
	for _, l := range links {
		count[l.From]++
		count[l.To]++
	}
	worst, rank := links[0], links[0].From
	if count[worst.To] > count[rank] {
		rank = worst.To
	}
	sentence := fmt.Sprintf("the link from %s to %s is slow: %s", a.name(worst.From), a.name(worst.To), a.contrast(worst))
	switch {
	case count[rank] == 2 && slices.ContainsFunc(links, func(l slowLink) bool { return l.From == worst.To && l.To == worst.From }):
		sentence += ", and so is the way back"
	case count[rank] > 1:
		sentence += fmt.Sprintf(", and so are other links of rank %d", rank)
	}
	return &report.Blame{Cause: report.CauseSlowLink, Rank: rank, Link: &worst.Link, Sentence: sentence}
}

// findSlowLinks holds links to the fast ones if trustFast is set, and otherwise to the median.
func (a analysis) findSlowLinks(trustFast bool) (found linkFindings) {
	a.addSlowLinks(&found, 0, false)
	a.addSlowLinks(&found, 1, trustFast)
	// On a ring, a slow cable also slows the longer paths that cross it.
	for hops := 2; a.record.Config.Fabric == config.FabricRing && hops < a.record.World.Nodes && len(found.slow) == 0; hops++ {
		a.addSlowLinks(&found, hops, false)
	}
	slices.SortStableFunc(found.slow, func(a, b slowLink) int { return cmp.Compare(b.best-b.typical, a.best-a.typical) })
	return found
}

func (s Sample) links(hops int) linkClass {
	if classes := s.Evidence.Links.ByHops; hops < len(classes) {
		return classes[hops]
	}
	return linkClass{}
}

// goodLink is the microseconds that links of a class are held to.
func (a analysis) goodLink(hops int, trustFast bool) float64 {
	var usual, fast []float64
	for _, sample := range a.samples {
		if class := sample.links(hops); class.Usual > 0 {
			usual = append(usual, class.Usual)
			fast = append(fast, class.Fast)
		}
	}
	switch median := quantile.Median(usual); {
	case !trustFast:
		return median
	case len(a.record.Degraded) > 0: // Ranks that share cores are fast by luck.
		return min(median, 2*quantile.Of(fast, 0.25))
	}
	return quantile.Of(fast, 0.25)
}

func (a analysis) addSlowLinks(found *linkFindings, hops int, trustFast bool) {
	stalls := map[int]float64{}
	for _, sample := range a.samples {
		stalls[sample.Rank.Rank] = sample.Evidence.Links.Stall
	}
	typical, lenient := a.goodLink(hops, trustFast), hops == 0 || len(a.record.Degraded) > 0
	for _, sample := range a.samples {
		from, class := sample.Rank.Rank, sample.links(hops)
		isSlow := func(l probedLink, stall float64) bool {
			return report.FarSlower(l.Best, typical, stall, lenient) && a.matters((l.Best-typical)*l.Messages)
		}
		listed := 0
		for _, l := range class.Slowest {
			if isSlow(l, stalls[from]+stalls[l.To]) {
				found.slow = append(found.slow, slowLink{report.Link{From: from, To: l.To}, l.Best, typical})
				listed++
			} else if isSlow(l, 0) {
				found.noisy++
			}
		}
		if class.Unlisted == 0 || listed < len(class.Slowest) {
			continue
		}
		found.partial = true
		if isSlow(class.Floor, stalls[from]+stalls[class.Floor.To]) {
			for _, to := range a.unlistedPeers(sample, hops) {
				found.slow = append(found.slow, slowLink{report.Link{From: from, To: to}, class.Floor.Best, typical})
			}
		}
	}
}

func (a analysis) unlistedPeers(sample Sample, hops int) (peers []int) {
	listed := map[int]bool{sample.Rank.Rank: true}
	for _, l := range sample.links(hops).Slowest {
		listed[l.To] = true
	}
	for i := range a.samples {
		if peer := &a.samples[i].Rank; !listed[peer.Rank] && (peer.Host == sample.Rank.Host) == (hops == 0) {
			peers = append(peers, peer.Rank)
		}
	}
	return peers
}

func (a analysis) contrast(l slowLink) string {
	return fmt.Sprintf("%s take %s, against a good link's %s",
		humanize.IBytes(uint64(a.samples[0].Evidence.Links.Size)), spellMicros(l.best), spellMicros(l.typical))
}
