package systest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

const (
	ringOfFour = "n0,n1,n2,n3"
	briefRing  = "--mode=ring --sizes=1K --warmup=0 --iters=2"
)

func onRing(rig testenv.Rig) command { return inGuests(rig.Each(ringOfFour)) }

// failedRing returns the record of a run that must fail, and yet have measured
// every path but these. A path is written "FROM DEVICE TO".
func failedRing(t *testing.T, j *job, want ...string) report.Record {
	t.Helper()
	records := j.wantExit(1).records()
	if len(records) != 1 || records[0].Ring == nil {
		t.Fatal("want one record, with a ring")
	}
	var failed []string
	for _, p := range records[0].Paths {
		if p.Status != report.StatusOK {
			failed = append(failed, fmt.Sprintf("n%d %s n%d", p.From, p.Device, p.To))
		} else if !measured(p) {
			t.Errorf("not measured: %+v", p)
		}
	}
	if slices.Sort(failed); !slices.Equal(failed, want) {
		t.Errorf("these paths failed:\n%q\nwant:\n%q", failed, want)
	}
	return records[0]
}

func measured(p report.Path) bool {
	return p.LatencyMicros != nil && min(p.LatencyMicros.Min, p.GbitPerSecond, p.TwoWayGbitPerSecond, p.AllAtOnceGbitPerSecond) > 0
}

// wantVerdicts takes each cable's, then each relay's. Under emulation, slow is as good as ok.
func wantVerdicts(t *testing.T, r report.Record, want string) {
	t.Helper()
	var words []string
	for _, cable := range r.Ring.Cables {
		words = append(words, strings.Replace(cable.Verdict, report.VerdictSlow, report.VerdictOK, 1))
	}
	for _, relay := range r.Ring.Relays {
		if relay.Verdict != report.VerdictSlow {
			words = append(words, fmt.Sprint(relay.Hosts, relay.Verdict))
		}
	}
	if got := strings.Join(words, " "); got != want {
		t.Errorf("the verdicts are %q, want %q", got, want)
	}
}

func wantComplaint(t *testing.T, j *job, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(j.stderr(), part) {
			t.Errorf("standard error does not say %q", part)
		}
	}
}

func TestRigInventoryAndPlanMatchTheCabling(t *testing.T) {
	// In this order, ranks run against the cables.
	inventory := testenv.RoCERig(t).Do("each", "n0,n3,n2,n1", binary, "ring", "inventory")
	if !regexp.MustCompile(`"enP2p1s0f1np1": \{\s+"ipv4": "10.101.3.2/24",\s+"rdma_device": "roceP2p1s0f1",\s+"gid_index": \d+,\s+"mtu": 9000,`).MatchString(inventory) {
		t.Errorf("the inventory lacks a port of n0:\n%s", inventory)
	}
	file := filepath.Join(t.TempDir(), "ring.json")
	check(t, os.WriteFile(file, []byte(inventory), 0o644))
	var plan struct {
		Order    []string `json:"ring_order"`
		Flipped  []string
		PeerMaps string `json:"peer_maps"`
	}
	check(t, json.Unmarshal([]byte(command{}.run(t, "ring plan --inventory", file).wantExit(0).stdout()), &plan))
	if got, want := fmt.Sprint(plan), "{[n0 n1 n2 n3] [] 1=1/3,2=0/3,3=0/2;0=0/2,2=1/3,3=1/2;0=1/2,1=0/2,3=1/3;0=1/3,1=0/3,2=0/2}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRigRingMeasuresEveryPath(t *testing.T) {
	r := onRing(testenv.RoCERig(t)).measure(t, briefRing, "--sizes=9001")[0]
	paths := map[string]bool{}
	for _, p := range r.Paths {
		paths[fmt.Sprint(p.From, p.To, p.Device, p.Size)] = true
		if opposite := p.From^p.To == 2; p.Status != report.StatusOK || !measured(p) || opposite != (p.Hops == 2) {
			t.Errorf("%+v", p)
		}
	}
	// Each of the 24 ends checks 2 ping-pongs and 3 streams, and each of 12 peers' payloads in 2 slots.
	if want := int64(24*5+12*2) * 9001; len(paths) != 24 || r.Verified.Checked != want {
		t.Errorf("%d paths and %d bytes checked, want 24 and %d", len(paths), r.Verified.Checked, want)
	}
	wantVerdicts(t, r, "ok ok ok ok")
	if !r.System.Emulated || len(r.Degraded) == 0 || r.Ring.Loads[0].AllReduceMicros == nil || len(r.Ports) != 16 {
		t.Errorf("emulated %v, degraded %q, loads %+v, %d ports", r.System.Emulated, r.Degraded, r.Ring.Loads, len(r.Ports))
	}
	for _, port := range r.Ports {
		if least := uint64(3 * 9001); port.Sent < least || port.Received < least {
			t.Errorf("too few bytes were counted: %+v", port)
		}
	}
}

// acrossOneLink are the paths on the cable from n1 to n2, in domain 0.
var acrossOneLink = []string{
	"n0 rocep1s0f0 n2", "n1 rocep1s0f0 n2", "n1 rocep1s0f0 n3", "n2 rocep1s0f1 n0", "n2 rocep1s0f1 n1", "n3 rocep1s0f1 n1",
}

func TestRigRingNamesALinkPulledBefore(t *testing.T) {
	rig := testenv.RoCERig(t)
	rig.Break("pull", "1", "0")
	j := onRing(rig).run(t, briefRing)
	wantVerdicts(t, failedRing(t, j, acrossOneLink...), "ok down ok ok")
	wantComplaint(t, j, "6 of 24 paths failed: the link n1 enp1s0f0np0 - n2 enp1s0f1np1 is down")
}

func TestRigRingNamesALinkPulledDuring(t *testing.T) {
	rig := testenv.RoCERig(t)
	// By the time that n1 sends to n2, the path from n0 across that link has passed its turn.
	sent := func() string {
		return rig.Do("on", "n1", "cat", "/sys/class/infiniband/rocep1s0f0/ports/1/hw_counters/sent_pkts")
	}
	before := sent()
	j := onRing(rig).start(t, briefRing, "--inject=delay:3:40ms") // which leaves seconds for the pull
	j.until("traffic on the link", func() bool { return sent() != before })
	rig.Break("pull", "1", "0")
	wantVerdicts(t, failedRing(t, j, acrossOneLink...), "ok down ok ok")
	wantComplaint(t, j, "n1 enp1s0f0np0 - n2 enp1s0f1np1 went down during the run")
}

func TestRigRingBlamesForwardingAndNoCable(t *testing.T) {
	rig := testenv.RoCERig(t)
	rig.Break("forwarding", "n1", "off")
	rig.Do("on", "n1", "ip", "route", "del", "10.100.2.0/24") // the same reset undoes it
	j := onRing(rig).run(t, briefRing)
	r := failedRing(t, j, "n0 rocep1s0f0 n2", "n1 rocep1s0f0 n3", "n2 rocep1s0f1 n0", "n3 rocep1s0f1 n1")
	wantVerdicts(t, r, "ok ok ok ok [n1]forwarding [n1]forwarding")
	wantComplaint(t, j, "forwarding fails on n1", "no route to 10.100.2.2 from enp1s0f0np0")
}

func TestRigRingSaysWhichPlugToMove(t *testing.T) {
	rig := testenv.RoCERig(t)
	rig.Break("swap", "n2")
	j := onRing(rig).run(t, briefRing, "--hops=1 --format=table").wantExit(1)
	wantComplaint(t, j, "8 of 16 paths failed", "the cable from n1 enp1s0f0np0 ends at n2 enp1s0f0np0; move that plug to n2 enp1s0f1np1")
	for _, line := range []string{
		`n1 enp1s0f0np0 +n2 enp1s0f1np1 +MISWIRED +0 of the 4 paths`, `n2 enp1s0f0np0 +n3 enp1s0f1np1 +MISWIRED`, `n3 enp1s0f0np0 +n0 enp1s0f1np1 +(ok|SLOW) +4 of the 4`,
		`n0 +rocep1s0f0 +n1 +- +[\d.]+ +[\d.]+ +0\.\d+`, `n1 +rocep1s0f0 +n2 +(- +){6}FAILED`, `--hops=1 leaves out 8 paths`,
	} {
		if !regexp.MustCompile(line).MatchString(j.stdout()) {
			t.Errorf("the table has no line like %s", line)
		}
	}
}

// Two neighbours of the ring are a pair.
func TestRigRingCatchesOneWrongBit(t *testing.T) {
	j := inGuests(testenv.RoCERig(t).Each("n0,n1")).run(t, briefRing, "--inject=corrupt:1")
	r := failedRing(t, j, "n0 rocep1s0f0 n1", "n1 rocep1s0f1 n0")
	if wantVerdicts(t, r, "wrong"); r.Status != report.StatusWrong || r.Verified.Wrong != 1 {
		t.Errorf("status %s with %+v", r.Status, r.Verified)
	}
}
