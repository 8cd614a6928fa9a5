package diagnosis

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/report"
)

// probed is a scene whose ranks have timed every link between nodes. The slow ones take 20 times as long.
func probed(nodes, perNode int, slow func(fromNode, toNode int) bool) scene {
	s := newScene(nodes * perNode)
	for from := range s.ranks {
		s.ranks[from].Rank.Host = fmt.Sprint("n", from/perNode)
		links := make([]probedLink, 0, len(s.ranks))
		for to := range s.ranks {
			link := probedLink{To: to, quartiles: quartiles{100, 110}, Messages: 2}
			if slow(from/perNode, to/perNode) {
				link.quartiles = quartiles{2000, 2200}
			}
			if to/perNode != from/perNode {
				links = append(links, link)
			}
		}
		s.ranks[from].Evidence.Links.ByHops = []linkClass{{}, summarizeLinks(links)}
	}
	return s
}

func touching(nodes ...int) func(from, to int) bool {
	return func(from, to int) bool { return slices.Contains(nodes, from) || slices.Contains(nodes, to) }
}

func (s scene) withLate(ranks ...int) scene {
	for _, rank := range ranks {
		s.ranks[rank].Evidence.Host = quartiles{900, 900}
	}
	return s
}

func suspectsOf(r *report.Record) string {
	var words []string
	for _, s := range r.Suspects {
		words = append(words, s.Kind+" "+s.Host)
	}
	slices.Sort(words)
	return strings.Join(words, ", ")
}

func TestAStepNamesEverySuspect(t *testing.T) {
	oneLink := func(from, to int) bool { return from == 1 && to == 2 }
	for name, c := range map[string]struct {
		scene
		want string
	}{
		"healthy":                 {probed(4, 1, touching()), ""},
		"two slow nodes of four":  {probed(4, 1, touching(1, 2)), "node n1, node n2"},
		"a link":                  {probed(8, 1, oneLink), "link n1, link n2"},
		"a link of many ranks":    {probed(8, 8, oneLink), "link n1, link n2"},
		"more than a rank lists":  {probed(16, 8, touching(1, 3, 5, 7, 9)), "node n1, node n3, node n5, node n7, node n9"},
		"a node that receives":    {probed(16, 8, func(_, to int) bool { return to == 4 }), "node n4"},
		"two late ranks":          {probed(4, 2, touching()).withLate(1, 6), "rank n0, rank n3"},
		"a late node, a slow one": {probed(4, 2, touching(0)).withLate(4, 5), "node n0, node n2"},
	} {
		if r := c.record(config.FabricSwitched); suspectsOf(r) != c.want || r.Inconclusive != nil {
			t.Errorf("%s: got %q, want %q; inconclusive: %q", name, suspectsOf(r), c.want, r.Inconclusive)
		}
	}
}

func TestAStepSaysWhatItCouldNotJudge(t *testing.T) {
	stalled, untimed := probed(4, 1, touching(2)), newScene(4)
	stalled.ranks[2].Evidence.Links.Stall = 1000
	for _, rank := range untimed.ranks {
		rank.Evidence.Links = linkEvidence{}
	}
	overloaded := probed(4, 1, touching())
	overloaded.ranks[1].Rank.ReceivedRows = 3200
	for want, s := range map[string]scene{
		"kernels were not judged":       overloaded,
		"too noisy to judge: 6 links":   stalled,
		"links were not timed":          untimed,
		"no node, NIC or link explains": probed(16, 8, func(from, to int) bool { return from/8 != to/8 }),
	} {
		if r := s.record(config.FabricSwitched); r.Suspects != nil || !strings.Contains(strings.Join(r.Inconclusive, ";"), want) {
			t.Errorf("want %q, got %q and suspects %q", want, r.Inconclusive, suspectsOf(r))
		}
	}
}

func TestTheVerdictOnALargeJobFitsOnAScreen(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes up 4 million links")
	}
	s := probed(256, 8, touching(10, 11, 12, 13, 14, 15, 16, 17, 99, 200))
	if text, err := json.Marshal(s.ranks[0].Evidence); err != nil || len(text) > 3000 {
		t.Errorf("a rank's evidence has %d bytes: %v", len(text), err)
	}
	r := s.record(config.FabricSwitched)
	sentence := report.SuspectSentence(r)
	if len(r.Suspects) != 10 || len(sentence) > 500 || !strings.HasSuffix(sentence, "and 7 more; avoid with --exclude='n[10-17,99],n200'") {
		t.Errorf("%d suspects: %s", len(r.Suspects), sentence)
	}
}
