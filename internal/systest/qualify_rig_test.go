package systest

import (
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestRigSelftest(t *testing.T) {
	const checks = "--run=disconnect|(set-query-clear|dead-rank-0)/host|leftover"
	passed := inGuests(testenv.RoCERig(t).Each("n0,n1")).passSelftest(t, "^$", "--transport=verbs --num-processes=1 --timeout=120", checks)
	equal(t, "checks passed", len(passed), 4)
	for _, r := range passed {
		equal(t, "the transport of "+r.Name, r.Transport, "verbs")
	}
}

func TestRigDoctorFindsPlantedFaults(t *testing.T) {
	rig := testenv.RoCERig(t)
	rig.Break("pull", "2", "1")
	rig.Do(strings.Fields("on n0 ip route del 10.100.1.0/24")...)
	rig.Do(strings.Fields("on n1 ip link set enp1s0f0np0 mtu 1500")...)
	nodes := inGuests(rig.Each(allGuests)).examine(t, 1, "--timeout=120")
	matches(t, findingsOf(nodes[0]), `error ring-routes: .*ip route add 10.100.1.2/32 via 10.100.0.2 dev enp1s0f0np0`)
	matches(t, findingsOf(nodes[1]), `warning ring: n1 enp1s0f0np0 has MTU 1500`)
	matches(t, findingsOf(nodes[2]), `error ring: the link .* is down at`)
}
