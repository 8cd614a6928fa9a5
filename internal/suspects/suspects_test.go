package suspects

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/internal/ranges"
	"epbench/report"
)

// pairs has every path at 100 Gbit/s, but for the slow ones, which have half of that.
func pairs(nodes, perNode int, slow func(from, to int) bool) *report.Record {
	r := figurestest.Pairs(nodes * perNode)
	r.World.Nodes = nodes
	for i := range r.Ranks {
		r.Ranks[i].Host = fmt.Sprint("n", i/perNode)
	}
	for i := range r.Paths {
		p := &r.Paths[i]
		p.Size = 1 << 20
		switch {
		case !slow(p.From, p.To):
		case p.From/perNode == p.To/perNode:
			p.GbitPerSecond = 10
		default:
			p.GbitPerSecond = 50
		}
	}
	return r
}

func touching(ranks ...int) func(from, to int) bool {
	return func(from, to int) bool { return slices.Contains(ranks, from) || slices.Contains(ranks, to) }
}

// leaving is touching, for the paths between nodes of four ranks.
func leaving(ranks ...int) func(from, to int) bool {
	return func(from, to int) bool { return from/4 != to/4 && touching(ranks...)(from, to) }
}

func none(int, int) bool { return false }

func outline(r *report.Record) string {
	var words []string
	for _, s := range r.Suspects {
		words = append(words, strings.TrimSpace(fmt.Sprintf("%s %s:%s %s", s.Kind, s.Host, ranges.Spell(s.Ranks), s.Device)))
	}
	slices.Sort(words)
	return strings.Join(words, ", ")
}

func TestTheFewestPartsExplainSlowPaths(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, perNode int
		slow           func(from, to int) bool
		want           string
	}{
		"healthy":              {4, 1, none, ""},
		"a node":               {4, 1, touching(2), "node n2:2"},
		"a node of three":      {3, 1, touching(0), "node n0:0"},
		"a node that sends":    {8, 1, func(from, _ int) bool { return from == 5 }, "node n5:5"},
		"a node that receives": {4, 1, func(_, to int) bool { return to == 0 }, "node n0:0"},
		"two nodes of four":    {4, 1, touching(1, 2), "node n1:1, node n2:2"},
		"three senders":        {4, 1, func(from, _ int) bool { return from > 0 }, "node n1:1, node n2:2, node n3:3"},
		"half of eight":        {8, 1, touching(0, 3, 4, 7), "node n0:0, node n3:3, node n4:4, node n7:7"},
		"some paths of a node": {8, 1, func(from, to int) bool { return from == 6 && to < 3 }, "node n6:6"},
		"a link":               {4, 1, func(from, to int) bool { return from == 1 && to == 2 }, "link n1:1, link n2:2"},
		"a link of two nodes":  {2, 1, func(from, _ int) bool { return from == 1 }, "link n0:0, link n1:1"},
		"a link of many ranks": {2, 4, func(from, to int) bool { return from >= 4 && to < 4 }, "link n0:0-3, link n1:4-7"},
		"a link and a node":    {4, 1, func(from, to int) bool { return touching(1)(from, to) || from == 0 && to == 3 }, "link n0:0, link n3:3, node n1:1"},
		"a node of many ranks": {4, 4, leaving(4, 5, 6, 7), "node n1:4-7"},
		"a NIC":                {4, 4, leaving(6), "nic n1:6"},
		"a NIC of two nodes":   {2, 4, leaving(6), "nic n1:6"},
		"two NICs":             {4, 4, leaving(6, 13), "nic n1:6, nic n3:13"},
		"a rank":               {4, 4, touching(6), "rank n1:6"},
		"inside a node":        {4, 4, func(from, to int) bool { return from/4 == 2 && to/4 == 2 }, "node n2:8-11"},
		"two ranks of a node":  {1, 4, func(from, to int) bool { return from+to == 1 }, "link n0:0, link n0:1"},
	} {
		r := Judged(pairs(c.nodes, c.perNode, c.slow))
		if got := outline(r); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if c.nodes > 2 && r.Inconclusive != nil {
			t.Errorf("%s: inconclusive: %q", name, r.Inconclusive)
		}
	}
}

func TestSuspectsHaveTheirDevices(t *testing.T) {
	r := pairs(4, 4, func(from, to int) bool { return leaving(4, 5)(from, to) || touching(14)(from, to) })
	for i := range r.Ranks {
		r.Ranks[i].NICs = []string{fmt.Sprint("mlx5_", i%4/2)}
		r.Ranks[i].GPU = fmt.Sprint("GPU-", i)
	}
	r = Judged(r)
	const want = "NIC mlx5_0 of n1 (ranks 4-5) is slow on 48 of its 48 paths between nodes (bandwidth is 50 Gbit/s, against a good path's 100); " +
		"the GPU of rank 14 (n3) is slow on 6 of its 6 paths inside the node (bandwidth is 50 Gbit/s, against a good path's 100); avoid with --exclude=n1,n3"
	if got := report.SuspectSentence(r, r); got != want || outline(r) != "gpu n3:14 GPU-14, nic n1:4-5 mlx5_0" {
		t.Errorf("got %s: %s", outline(r), got)
	}
}

func TestFailedPathsAreExplained(t *testing.T) {
	r := pairs(4, 1, none)
	for i, p := range r.Paths {
		if p.To == 3 {
			r.Paths[i].Status = "wrong data"
		}
	}
	const want = "node n3 fails on 3 of its 6 paths between nodes (wrong data); avoid with --exclude=n3"
	if got := report.SuspectSentence(Judged(r)); got != want {
		t.Error(got)
	}
}

func TestWhatCannotBeJudgedIsSaid(t *testing.T) {
	stalled, degraded, small := pairs(4, 1, touching(2)), pairs(4, 1, touching(2)), pairs(4, 1, none)
	for i := range stalled.Paths {
		stalled.Paths[i].StallMicros = 500
	}
	degraded.Degraded = []string{"ranks outnumber cores"}
	small.Config.Sizes = []int64{8}
	descheduled := figurestest.Step(8, 100)
	descheduled.Diagnosis = &report.Diagnosis{Descheduled: 0.5}
	for want, stored := range map[string]*report.Record{
		"12 of 12 paths were too noisy":         stalled,
		"only a path that is several times":     degraded,
		"do not show a link's bandwidth":        small,
		"with only 2 nodes":                     pairs(2, 1, touching(0)),
		"no node, NIC or link explains: 32":     pairs(8, 1, func(from, to int) bool { return from/4 != to/4 }),
		"no node, NIC or link explains: 48":     pairs(8, 1, func(from, to int) bool { return from/2 != to/2 }),
		"no diagnosis was taken":                figurestest.Step(8, 100),
		"waited for their cores over a fifth o": descheduled,
	} {
		r := Judged(stored)
		if r.Suspects != nil || !strings.Contains(strings.Join(r.Inconclusive, ";"), want) {
			t.Errorf("want %q, got %q and suspects %q", want, r.Inconclusive, outline(r))
		}
		if stored.Inconclusive != nil || slices.ContainsFunc(stored.Paths, func(p report.Path) bool { return p.Outlier != "" }) {
			t.Errorf("%s: the stored record was changed", want)
		}
	}
}

func TestRingVerdictsBecomeSuspects(t *testing.T) {
	for verdicts, want := range map[string]string{
		"ok ok ok ok":            "",
		"ok slow ok ok":          "link n1:1 p0, link n2:2 p1",
		"slow ok ok down":        "node n0:0",
		"slow slow slow ok":      "node n1:1, node n2:2",
		"slow slow slow slow ok": "node n1:1, node n3:3",
	} {
		if got := outline(Judged(figurestest.Ring(strings.Fields(verdicts)...))); got != want {
			t.Errorf("%s: got %q, want %q", verdicts, got, want)
		}
	}
	r := figurestest.Ring("ok", "ok", "ok", "ok")
	r.Ring.Relays = []report.Relay{{Hosts: []string{"n3"}, Message: "forwarding fails on n3"}}
	if got := report.SuspectSentence(Judged(r)); got != "forwarding fails on n3; avoid with --exclude=n3" {
		t.Error(got)
	}
}

func TestAnOlderRecordsStragglerIsASuspect(t *testing.T) {
	for want, blame := range map[string]report.Blame{
		"node n1:1":            {Cause: report.CauseLate, Rank: 1},
		"link n0:0, link n1:1": {Cause: report.CauseSlowLink, Rank: 1, Link: &report.Link{From: 1, To: 0}},
		"":                     {Cause: report.CauseOverloaded, Rank: 1},
	} {
		r := figurestest.Step(8, 100)
		r.Diagnosis = &report.Diagnosis{Blame: &blame}
		if got := outline(Judged(r)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		r.Diagnosis.Blame.Rank = 9
		if got := outline(Judged(r)); got != "" {
			t.Errorf("with a rank that does not exist: %q", got)
		}
	}
}

func TestTheHostListIsOneWordForAShell(t *testing.T) {
	r := &report.Record{Suspects: []report.Suspect{{Host: "a'; reboot", Reason: "why"}, {Host: "b.lab", SlurmNode: "b", Reason: "why"}}}
	if got := report.SuspectSentence(r); got != `why; avoid with --exclude='b,a'\''; reboot'` {
		t.Error(got)
	}
}

func TestANodeInOneRecordExplainsItsLinkInAnother(t *testing.T) {
	link := Judged(pairs(4, 1, func(from, to int) bool { return from == 1 && to == 2 }))
	for node, want := range map[int]string{2: "--exclude=n2", 3: "--exclude=n1,n2,n3"} {
		if got := report.SuspectSentence(link, Judged(pairs(4, 1, touching(node)))); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
