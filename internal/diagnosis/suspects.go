package diagnosis

import (
	"fmt"

	"epbench/internal/lists"
	"epbench/internal/suspects"
	"epbench/report"
)

// nameSuspects gives the record the parts that explain the findings, and says what the probes could not show.
func (a analysis) nameSuspects(links linkFindings, late []suspects.LateRank) {
	r := a.record
	evidence := suspects.Evidence{Partial: links.partial, Late: late}
	var last slowLink
	var detail string
	for _, l := range links.slow {
		if l.best != last.best || l.typical != last.typical { // A slow sender's unlisted links share one figure.
			last, detail = l, a.contrast(l)
		}
		evidence.Paths = append(evidence.Paths, suspects.Path{From: l.From, To: l.To, Detail: detail})
	}
	suspects.Explain(r, evidence)

	if links.noisy > 0 {
		r.Inconclusive = append(r.Inconclusive, "too noisy to judge: "+lists.Count(links.noisy, "link"))
	}
	switch size := a.samples[0].Evidence.Links.Size; {
	case r.World.Nodes < 2:
	case size == 0:
		r.Inconclusive = append(r.Inconclusive, "links were not timed, since ranks outnumber their cores")
	case size < report.BulkSize:
		r.Inconclusive = append(r.Inconclusive, fmt.Sprintf("messages under %d KiB do not show a link's bandwidth, as --mode=pairs does", report.BulkSize>>10))
	}
}

// mixesNVLinkAndNetwork says that some links between nodes are of a far faster kind than the rest.
func (a analysis) mixesNVLinkAndNetwork() bool {
	domains := map[string]bool{}
	for _, sample := range a.samples {
		if gpu := sample.Rank.GPUInfo; gpu != nil {
			domains[gpu.NVLinkDomain] = true
		}
	}
	return len(domains) > 1
}
