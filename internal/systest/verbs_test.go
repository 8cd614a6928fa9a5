package systest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

const (
	allGuests = "n0,n1,n2,n3"
	// Guests are slow, and slower still when their ranks spin.
	forGuestsWithDiagnosis = "--num-processes=1 --tokens=16 --hidden=512 --warmup=1 --iters=3 --rounds=1 --timeout=120"
	// The diagnosis takes longer than the rest of a run, so only one test has it.
	forGuests     = forGuestsWithDiagnosis + " --no-diagnosis"
	guestPatience = 10 * time.Minute
)

func inGuests(prefix []string) command { return command{prefix: prefix, deadline: guestPatience} }

// The guests relay only labelled packets, so this also proves the flow label.
func TestRigRunsOverTheRing(t *testing.T) {
	rig := testenv.RoCERig(t)
	// One port has a lower MTU than its partner, and its usual GID index holds another address.
	rig.Break("on", "n1", "sh", "-ec", `port=enp1s0f0np0
		ip link set $port mtu 1500; ip address del 10.100.1.1/24 dev $port
		ip address add fd00::1/64 dev $port nodad; ip address add 10.100.1.1/24 dev $port
		ip route add 10.100.2.0/24 via 10.100.1.2`)
	// The plan's paths, with the domains in the other order.
	const maps = "B12X_ROCE_PEER_HCA_MAPS=1=2/0,2=3/0,3=3/1;0=3/1,2=2/0,3=3/0;0=2/1,1=3/1,3=2/0;0=2/0,1=2/1,2=3/1"
	records := inGuests(rig.MPIRun(allGuests)).behind("env", maps).measure(t, forGuestsWithDiagnosis, "--mode=e2e,control --require=rdma")
	r, control := records[0], records[1]

	equal(t, "the way", r.Config.Transport+" on a "+r.Config.Fabric, "verbs on a ring")
	equal(t, "being checked and emulated", r.Verified.Checked > 0 && r.System.Emulated, true)
	matches(t, strings.Join(r.Degraded, "\n"), "soft-RoCE")
	matches(t, warningsOf(r), `rank 2-3: rocep1s0f1 has an RDMA MTU of 4096, but writes to 10.100.1.1 with 1024`)
	matches(t, warningsOf(r), `rank 0: rocep1s0f0 .* writes to 10.100.1.2 with 1024`) // which that port only relays
	equal(t, "the ports", len(r.Ports), 16)
	for _, port := range r.Ports {
		equal(t, port.Host+" "+port.Device+" carrying rows", port.Sent > 4000 && port.Received > 4000, true)
	}
	// Soft-RoCE's figure also has the packets that a node relays.
	near(t, "bytes.nic", *r.Bytes.NIC, 2*r.Bytes.OffNode, 0.5)
	equal(t, "reconnecting being timed", control.ControlMillis["reconnect"].Min > 0 && control.Verified.Checked > 0, true)
	for _, rank := range control.Ranks {
		equal(t, "descriptors gained", rank.Growth.Descriptors, 0)
	}
}

func TestRigRunsOverASwitch(t *testing.T) {
	rig := testenv.RoCERig(t)
	for _, node := range []string{"n1", "n2"} {
		rig.Do("on", node, "rdma", "link", "add", "switch0", "type", "rxe", "netdev", "mgmt")
		t.Cleanup(func() { rig.Do("on", node, "rdma", "link", "delete", "switch0") })
	}
	// More rows for a peer than its queue holds.
	r := only(t, inGuests(rig.Each("n1,n2")).measure(t, forGuests,
		"--transport=verbs --nic=switch0 --tokens=400 --hidden=64 --iters=1 --warmup=0 --rows-per-write=1"))
	equal(t, "the way", r.Config.Fabric+nicsByRank(r), "switched[[switch0] [switch0]]")
	for _, port := range r.Ports {
		equal(t, port.Device+" being used", port.Sent > 0, port.Device == "switch0")
	}
	// Each row of about 100 bytes has 70 of headers to itself.
	equal(t, "a write for each row", *r.Bytes.NIC > 1.4*r.Bytes.OffNode, true)
}

func TestRigOutlivesAKilledRank(t *testing.T) {
	const plan = "[[0,1,2],[0,1,-2],[0,1,2]]"
	file := filepath.Join(t.TempDir(), "plan.json")
	check(t, os.WriteFile(file, []byte(plan), 0o644))
	r := only(t, inGuests(testenv.RoCERig(t).Each("n0,n1")).measure(t, forGuests, elastic,
		"--transport=verbs --num-processes=2 --require=rdma --plan="+file))
	wantPlanFollowed(t, r, planOf(t, plan))
}

func TestRigDoesNotTakeTCPForRDMA(t *testing.T) {
	j := inGuests(testenv.RoCERig(t).MPIRun("n0,n1")).run(t, forGuests, "--transport=mpi --require=rdma").wantExit(1)
	r := only(t, j.records())
	equal(t, "the status", r.Status, report.StatusFailed)
	matches(t, r.Error, `--require=rdma: the RDMA ports of n0 are up and carried nothing`)
	matches(t, warningsOf(r), "did not go by RDMA")
	equal(t, "bytes.nic", *r.Bytes.NIC, 0)
}

// These packages' tests need a device, and skip themselves outside a guest.
func TestRigPassesThePackagesTests(t *testing.T) {
	t.Parallel() // it keeps only one guest busy
	rig := testenv.RoCERig(t)
	for _, c := range []struct{ pkg, tests string }{
		{"verbs", "Send|Queue"}, {"transport/verbs", "DeviceMemory|OnASwitch"}, {"backends", "^TestConformance$/cpu/^verbs$"},
	} {
		program := filepath.Join(filepath.Dir(binary), strings.ReplaceAll(c.pkg, "/", "-")+".test")
		if output, err := exec.Command("go", "test", "-c", "-o", program, "epbench/internal/"+c.pkg).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		output := rig.Do("on", "n3", "env", "TEST_RDMA_DEVICE=rocep1s0f0", "TMPDIR=/dev/shm", program, "-test.v", "-test.timeout=10m", "-test.run="+c.tests)
		if t.Log(output); strings.Contains(output, "SKIP") || !strings.Contains(output, "--- PASS") {
			t.Errorf("the tests of %s did not all run", c.pkg)
		}
	}
}
