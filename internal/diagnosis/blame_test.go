package diagnosis

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"epbench/internal/config"
	"epbench/internal/placement"
	"epbench/internal/workload"
	"epbench/report"
)

// A scene is a healthy run of 1 ms steps, with a rank on each node, for a test to spoil.
type scene struct {
	*placement.Placement
	ranks []Sample
}

func newScene(ranks int) scene {
	s := scene{Placement: &placement.Placement{}}
	s.Asked.Iters, s.Asked.Experts, s.Resolved.Work.Tokens = 100, 8*ranks, slices.Repeat([]int{100}, ranks)
	for rank := range ranks {
		s.ranks = append(s.ranks, Sample{
			Rank: report.Rank{Rank: rank, Host: fmt.Sprint("n", rank), ReceivedRows: 800, Split: &report.Halves{Dispatch: &report.Split{}}},
			Evidence: &Evidence{
				Waits: make([]float64, min(ranks, 64)), Host: quartiles{50, 60}, Kernels: quartiles{400, 450}, Rows: 800,
				Links: linkEvidence{Size: 1 << 20, ByHops: []linkClass{{}, {Usual: 100, Fast: 100}, {Usual: 200, Fast: 200}}},
			},
		})
	}
	return s
}

func (s scene) slowLink(from, to int, micros float64) { s.slowPath(from, to, 1, micros) }

func (s scene) slowPath(from, to, hops int, micros float64) {
	links := &s.ranks[from].Evidence.Links.ByHops[hops]
	links.Slowest = append(links.Slowest, probedLink{To: to, quartiles: quartiles{micros, micros}, Messages: 2})
}

func (s scene) loadInExtraSteps(rank int) {
	e := s.ranks[rank].Evidence
	e.Rows, e.Host, e.Kernels = 3200, quartiles{200, 240}, quartiles{1600, 1800}
}

func (s scene) diagnosis() *report.Diagnosis { return s.record(config.FabricRing).Diagnosis }

func (s scene) record(fabric string) *report.Record {
	r := &report.Record{Mode: config.ModeE2E, Config: report.Config{Device: config.DeviceCPU, TopK: 8, Experts: s.Asked.Experts}, StepMicros: &report.Summary{Min: 1000}}
	r.World.Nodes, r.Config.Fabric = len(s.ranks), fabric
	for _, rank := range s.ranks {
		r.Ranks = append(r.Ranks, rank.Rank)
	}
	Fill(s.Placement, r, s.ranks)
	return r
}

func TestBlameGoesToTheCauseOrToNobody(t *testing.T) {
	for name, c := range map[string]struct {
		ranks int
		spoil func(scene)
		want  string
	}{
		"healthy":          {4, func(scene) {}, ""},
		"alone":            {1, func(scene) {}, ""},
		"late":             {2, func(s scene) { s.ranks[1].Evidence.Host = quartiles{300, 310} }, "late 1"},
		"late at times":    {2, func(s scene) { s.ranks[1].Evidence.Host.Usual = 9000 }, ""},
		"late by a little": {2, func(s scene) { s.ranks[0].Evidence.Host, s.ranks[1].Evidence.Host = quartiles{5, 5}, quartiles{40, 40} }, ""},
		"noisy peer":       {2, func(s scene) { s.ranks[0].Evidence.Host.Usual, s.ranks[1].Evidence.Host = 900, quartiles{300, 310} }, ""},
		"one noisy peer":   {4, func(s scene) { s.ranks[0].Evidence.Host.Usual, s.ranks[1].Evidence.Host = 900, quartiles{300, 310} }, "late 1"},
		"slow kernels":     {3, func(s scene) { s.ranks[2].Evidence.Kernels = quartiles{1000, 1100} }, "late 2 .*kernels take 1.0 ms"},
		"a shared GPU":     {3, func(s scene) { s.SharesGPUs, s.ranks[2].Evidence.Kernels = true, quartiles{1000, 1100} }, ""},
		"slow from its load": {2, func(s scene) {
			s.ranks[0].Rank.ReceivedRows = 3200
			s.loadInExtraSteps(0)
		}, "overloaded 0 .*receives 3200"},
		"hot in a few layers":    {2, func(s scene) { s.loadInExtraSteps(0) }, ""},
		"a relayed path":         {4, func(s scene) { s.slowPath(0, 2, 2, 210) }, ""},
		"a slow relay":           {4, func(s scene) { s.slowPath(0, 2, 2, 900) }, "slow_link 0 .* to rank 2"},
		"a cable under a path":   {4, func(s scene) { s.slowLink(1, 2, 500); s.slowPath(0, 2, 2, 900) }, "slow_link 1 .* to rank 2"},
		"late beside a hot rank": {3, func(s scene) { s.ranks[0].Rank.ReceivedRows, s.ranks[1].Evidence.Host = 3200, quartiles{900, 900} }, "late 1"},
		"more tokens":            {3, func(s scene) { s.Resolved.Work.Tokens[1] = 400 }, "overloaded 1 .*sends 3200"},
		"a few rows by chance":   {2, func(s scene) { s.ranks[0].Rank.ReceivedRows, s.ranks[1].Rank.ReceivedRows = 1.4, 0.6 }, ""},
		"ranks with no experts":  {4, func(s scene) { s.Asked.Experts, s.ranks[2].Rank.ReceivedRows, s.ranks[3].Rank.ReceivedRows = 2, 0, 0 }, ""},
		"half the rate":          {4, func(s scene) { s.slowLink(3, 1, 190) }, `slow_link 3 the link from rank 3 \(n3\) to rank 1 \(n1\)`},
		"a stalled receiver":     {4, func(s scene) { s.slowLink(3, 1, 900); s.ranks[1].Evidence.Links.Stall = 400 }, ""},
		"an idle link":           {4, func(s scene) { s.slowLink(3, 1, 900); s.ranks[3].Evidence.Links.ByHops[1].Slowest[0].Messages = 0 }, ""},
		"a cable":                {4, func(s scene) { s.slowLink(3, 1, 900); s.slowLink(1, 3, 800) }, "slow_link 3 .*the way back"},
		"a receiver":             {4, func(s scene) { s.slowLink(3, 1, 900); s.slowLink(0, 1, 800) }, "slow_link 1 .*other links of rank 1"},
		"a link that slows kernels": {4, func(s scene) {
			s.slowLink(3, 1, 900)
			s.ranks[3].Evidence.Kernels = quartiles{2000, 2000}
		}, "slow_link 3"},
	} {
		s := newScene(c.ranks)
		c.spoil(s)
		var got string
		if b := s.diagnosis().Blame; b != nil {
			got = fmt.Sprintln(b.Cause, b.Rank, b.Sentence)
		}
		if (got == "") != (c.want == "") || !regexp.MustCompile("^"+c.want).MatchString(got) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheRankThatLostItsCoreIsNamed(t *testing.T) {
	s := newScene(3)
	s.ranks[1].Evidence.Descheduled, s.ranks[2].Evidence.Descheduled = 0.5, 0.1
	if d := s.diagnosis(); d.Descheduled != 0.5 || *d.DescheduledRank != 1 {
		t.Errorf("rank %d lost %v", *d.DescheduledRank, d.Descheduled)
	}
}

func TestTheWaitsOfALargeJobStaySmallAndShowOnePair(t *testing.T) {
	const ranks, waiter, awaited = 2048, 1000, 77
	s := newScene(ranks)
	waits := make([]float64, ranks)
	waits[awaited] = 500
	s.ranks[waiter].Evidence.Waits = foldWaits(waits)
	diagnosis := s.diagnosis()
	per := diagnosis.Waits.RanksPerCell
	if got := diagnosis.Waits.Micros[waiter/per][awaited/per]; got != 500 {
		t.Errorf("the pair's cell holds %v", got)
	}
	if text, err := json.Marshal(diagnosis); err != nil || len(text) > 10_000 {
		t.Errorf("the diagnosis has %d bytes: %v", len(text), err)
	}
}

func TestTheBareTransferCountsAsMemory(t *testing.T) {
	// 896 picks leave the rank, and come back as 8 KiB each.
	work := workload.Workload{Shape: workload.Shape{Hidden: 4096}}
	if got := Footprint(work, workload.Flow{OffRank: 896}); got != 14<<20 {
		t.Errorf("it takes %v bytes", got)
	}
}
