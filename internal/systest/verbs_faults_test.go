package systest

import (
	"strconv"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestRigNamesFaultsBeforeConnecting(t *testing.T) {
	// Root may pin past its limit unless it gives that right up.
	lowLimit := []string{"prlimit", "--memlock=1048576", "setpriv", "--bounding-set=-ipc_lock"}
	for _, c := range []struct {
		name, nodes     string
		damage, wrapper []string
		want            string
	}{
		{"a port that is down", "n0,n1", []string{"pull", "0", "1"}, nil, `rank \d \(n\d\): .*the port of roceP2p1s0f\d is down`},
		{"a missing route", "n0,n1", strings.Fields("on n0 ip route del 10.100.0.0/24"), nil,
			`rank 0 \(n0\): .*to rank 1: no route to 10.100.0.2 from enp1s0f0np0`},
		{"a low locked-memory limit", "n0,n1", nil, lowLimit, `register .* roce\w+: the locked-memory limit is 1.0 MiB, .* ulimit -l unlimited`},
		{"a pinned GID that has moved", "n0,n1", nil, []string{"env", "B12X_ROCE_GID_INDEX=0"}, `GID index 0 is pinned, and on roce\w+ that is fe80:`},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig := testenv.RoCERig(t)
			if c.damage != nil {
				rig.Break(c.damage...)
			}
			j := inGuests(rig.Each(c.nodes)).behind(c.wrapper...).run(t, forGuests, "--transport=verbs --tokens=256").wantExit(1)
			matches(t, only(t, j.records()).Error, c.want)
		})
	}
}

func TestRigNamesThePathThatFailsInARun(t *testing.T) {
	rig := testenv.RoCERig(t)
	packets := func() int {
		n, err := strconv.Atoi(strings.TrimSpace(rig.Do("on", "n0", "cat", "/sys/class/infiniband/rocep1s0f0/ports/1/hw_counters/sent_pkts")))
		check(t, err)
		return n
	}
	before := packets()
	j := inGuests(rig.Each("n0,n1")).start(t, forGuests, "--transport=verbs --iters=100000 --timeout=20")
	j.until("the steps to begin", func() bool { return packets() > before+20 })
	rig.Break("pull", "0", "0")
	matches(t, only(t, j.wantExit(1).records()).Error, `write from rocep1s0f\d \(10.100.0.\d\) to rocep1s0f\d .*retry counter exceeded`)
}

func TestVerbsNeedsAnActivePort(t *testing.T) {
	t.Parallel()
	tree := newPCITree(t)
	alone.run(t, small, "--transport=verbs --sysfs="+tree.root).wantRefusal(`--transport=verbs needs an active .* has no RDMA device`)
	tree.addNICs(0, "zeta")
	tree.write("class/infiniband/zeta/ports/1", "state", "1: DOWN")
	alone.run(t, small, "--transport=verbs --sysfs="+tree.root).wantRefusal(`zeta is DOWN`)
}

func TestRequireFailsWithNoRDMA(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	flags := "--require=rdma --sysfs=" + newPCITree(t).root
	matches(t, only(t, onTwoNodes(t).run(t, small, brief, flags).wantExit(1).records()).Error, "--require=rdma: a has no active RDMA port")
	matches(t, warningsOf(only(t, alone.measure(t, small, brief, flags))), "--require has no effect")
}
