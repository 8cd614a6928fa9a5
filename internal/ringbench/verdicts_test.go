package ringbench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/host"
	"epbench/report"
	"epbench/ring"
)

// A scene is a ring of Sparks and what its ranks report, which starts out healthy.
type scene struct {
	*Layout
	outcomes []Outcome
}

func newScene(t *testing.T, hosts, hops int) scene {
	setup := Setup{Sizes: []int64{8, 1 << 20}, Hops: hops, Envs: make([]ring.Env, hosts)}
	for i := range hosts {
		node := ring.Node{Host: fmt.Sprint("n", i)}
		for domain, card := range []string{"enp1s0", "enP2p1s0"} {
			node.Ports = append(node.Ports,
				ring.Port{Netdev: card + "f0np0", IPv4: fmt.Sprintf("10.%d.%d.1/24", domain, i), Rate: 200},
				ring.Port{Netdev: card + "f1np1", IPv4: fmt.Sprintf("10.%d.%d.2/24", domain, (i+hosts-1)%hosts), Rate: 200})
		}
		setup.Inventory = append(setup.Inventory, node)
	}
	layout, err := setup.Lay()
	if err != nil {
		t.Fatal(err)
	}
	s := scene{layout, make([]Outcome, hosts)}
	for rank := range s.outcomes {
		s.outcomes[rank] = Outcome{Figures: map[int][]Figures{}, Failures: map[int]Failure{}, Ports: map[int]Port{}}
	}
	s.rate(func(lane) bool { return true }, 110, 106)
	return s
}

// rate sets the Gbit/s of each direction of some lanes, alone and when both run.
func (s scene) rate(chosen func(lane) bool, oneWay, twoWay float64) {
	for i, n := range s.lanes {
		if chosen(n) {
			f := Figures{&report.Summary{Min: 1.4, P50: 1.5}, []float64{oneWay}, []float64{twoWay}, []float64{40}}
			s.outcomes[n.From().Rank].Figures[i], s.outcomes[n.To().Rank].Figures[i] = []Figures{f, f}, []Figures{f, f}
		}
	}
}

// fail has only one end notice.
func (s scene) fail(chosen func(lane) bool, cause Cause) {
	for i, n := range s.lanes {
		if chosen(n) {
			s.outcomes[n.To().Rank].Failures[i] = Failure{cause, "what it saw"}
		}
	}
}

func (s scene) across(cable int, domains ...int) func(lane) bool {
	return func(n lane) bool {
		return slices.ContainsFunc(domains, func(domain int) bool { return n.crosses(s.Plan.Cables[cable][domain]) })
	}
}

func through(host string) func(lane) bool {
	return func(n lane) bool { return slices.Contains(n.relays(), host) }
}

func (s scene) record() *report.Record {
	r := &report.Record{Status: report.StatusOK}
	for _, host := range s.Plan.Hosts {
		r.Ranks = append(r.Ranks, report.Rank{Host: host})
	}
	s.Fill(r, s.outcomes, nil)
	return r
}

// verdicts gives the status, then each cable's verdict, then each relay's.
func verdicts(r *report.Record) string {
	words := []string{r.Status + ":"}
	for _, cable := range r.Ring.Cables {
		words = append(words, cable.Verdict)
	}
	for _, relay := range r.Ring.Relays {
		words = append(words, fmt.Sprint(relay.Hosts, relay.Verdict))
	}
	return strings.Join(words, " ")
}

func TestVerdicts(t *testing.T) {
	flap := Port{Moved: host.Counters{"carrier_changes": 2}}
	swapped := func(s scene) {
		s.fail(s.across(0, 0, 1), Silent)
		s.fail(s.across(1, 0, 1), Silent)
	}
	for name, c := range map[string]struct {
		hosts      int
		spoil      func(scene)
		want, says string
	}{
		"healthy": {4, func(scene) {}, "ok: ok ok ok ok", ""},
		"stuck at a low rate": {4, func(s scene) { s.rate(s.across(1, 1), 13, 13) },
			"ok: ok slow ok ok", "n1 enP2p1s0f0np0 - n2 enP2p1s0f1np1 is slow"},
		"slow all round":     {3, func(s scene) { s.rate(func(lane) bool { return true }, 25, 25) }, "ok: slow slow slow", "25.0 Gbit/s, on a link rated 200"},
		"slow only two ways": {4, func(s scene) { s.rate(s.across(3, 0), 110, 90) }, "ok: ok ok ok slow", "bidirectional bandwidth is 180.0"},
		"a slow relay":       {4, func(s scene) { s.rate(through("n2"), 30, 30) }, "ok: ok ok ok ok [n2]slow", "forwarding is slow on n2"},
		"a badly seated plug": {4, func(s scene) { s.outcomes[0].Ports[1] = flap },
			"ok: ok ok ok unstable", "n3 enp1s0f0np0 - n0 enp1s0f1np1 lost its carrier"},
		"pulled before": {4, func(s scene) { s.fail(s.across(2, 0), Down) }, "failed: ok ok down ok", "n2 enp1s0f0np0 - n3 enp1s0f1np1 is down"},
		"pulled and put back": {4, func(s scene) {
			s.fail(func(n lane) bool { return s.across(0, 0)(n) && n.Hops() > 1 }, Silent)
			s.outcomes[1].Ports[1] = flap
		}, "failed: down ok ok ok", "went down during the run"},
		"one silent cable":   {4, func(s scene) { s.fail(s.across(0, 0, 1), Silent) }, "failed: failed ok ok ok", "has a carrier but passes no writes"},
		"swapped, no beacon": {4, swapped, "failed: miswired miswired ok ok", "probably has plugs that do not match"},
		"swapped": {4, func(s scene) {
			swapped(s)
			s.outcomes[0].Ports[0], s.outcomes[1].Ports[1] = Port{Hears: &Plug{1, 0}}, Port{Hears: &Plug{2, 1}}
		}, "failed: miswired miswired ok ok", "from n0 enp1s0f0np0 ends at n1 enp1s0f0np0; move that plug to n1 enp1s0f1np1"},
		"filtered, but rightly cabled": {4, func(s scene) {
			swapped(s)
			for hca := range 4 {
				s.outcomes[1].Ports[hca] = Port{Hears: &Plug{2 - hca%2*2, hca ^ 1}}
			}
		}, "failed: failed failed ok ok", "filters"},
		"no forwarding":          {4, func(s scene) { s.fail(through("n1"), Silent) }, "failed: ok ok ok ok [n1]forwarding", "2 of 24 paths failed: forwarding fails on n1"},
		"no forwarding of eight": {8, func(s scene) { s.fail(through("n5"), Silent) }, "failed:" + strings.Repeat(" ok", 8) + " [n5]forwarding", "fails on n5:"},
		"no route":               {4, func(s scene) { s.fail(through("n1"), NoRoute) }, "failed: ok ok ok ok [n2]forwarding", "not set up on n2"},
		"damage": {3, func(s scene) {
			s.fail(s.across(1, 0), Damaged)
			s.outcomes[2].Wrong = 1
		}, "wrong: ok wrong ok", "delivered what it saw"},
		"a spare link of two": {2, func(s scene) { s.fail(s.across(1, 0), Down) }, "failed: ok down", "2 of 8 paths"},
	} {
		s := newScene(t, c.hosts, 0)
		c.spoil(s)
		r := s.record()
		if said := r.Error + strings.Join(r.Warnings, "\n"); verdicts(r) != c.want || !strings.Contains(said, c.says) || c.says == "" && said != "" {
			t.Errorf("%s: got %q, want %q with %q in:\n%s", name, verdicts(r), c.want, c.says, said)
		}
	}
}

func TestEachPathHasItsSendersFigures(t *testing.T) {
	s := newScene(t, 4, 0)
	relayed := slices.IndexFunc(s.lanes, through("n1"))
	s.outcomes[2].Figures[relayed][1] = Figures{&report.Summary{P50: 9}, []float64{100, 120, 105}, []float64{100, 101, 102}, []float64{30, 10, 20}}
	s.outcomes[0].Figures[relayed][1].TwoWay = []float64{110, 100, 90}
	r := s.record()
	p := r.Paths[slices.IndexFunc(r.Paths, func(p report.Path) bool { return p.From == 2 && p.Via == "n1" && p.Size > 8 })]
	got := fmt.Sprintln(p.To, p.Hops, p.Device, p.RemoteDevice, p.LatencyMicros.P50, p.GbitPerSecond, p.PeakGbitPerSecond, p.TwoWayGbitPerSecond, p.AllAtOnceGbitPerSecond)
	if want := "0 2 rocep1s0f1 rocep1s0f0 9 105 120 201 20\n"; got != want || r.Ring.Loads[1].AllAtOnceGbitPerSecond != 23*40+20 {
		t.Errorf("got %s want %s with loads %+v", got, want, r.Ring.Loads)
	}
}

func TestHopsLeaveOutLongerPaths(t *testing.T) {
	for hops, want := range []int{60, 24, 48, 60} {
		if s := newScene(t, 6, hops); len(s.record().Paths) != 2*want || s.LeftOut != 60-want {
			t.Errorf("--hops=%d: %d lanes, and %d paths left out", hops, len(s.lanes), s.LeftOut)
		}
	}
}

func TestStripesCoverThePayloadInWholeUnits(t *testing.T) {
	ends := []*end{{far: ring.End{Rank: 1}}, {far: ring.End{Rank: 2}}, {far: ring.End{Rank: 1}}}
	for size, want := range map[int64]string{8: "[{0 0 2} {0 8 2} {0 8 2}]", 100: "[{0 48 2} {0 100 2} {48 52 2}]"} {
		var parts []part
		for _, e := range ends {
			parts = append(parts, stripe(ends, e, size, 5))
		}
		if fmt.Sprint(parts) != want {
			t.Errorf("%d bytes: got %v, want %s", size, parts, want)
		}
	}
}
