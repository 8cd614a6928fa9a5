package host

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

func TestCountersWrapAndReset(t *testing.T) {
	before := Counters{"still": 5, "rose": 5, "wrapped": 1<<32 - 2, "reset": 900, "wide": 1 << 40, "gone": 1}
	after := Counters{"still": 5, "rose": 8, "wrapped": 3, "reset": 4, "wide": 6, "new": 1}
	if got, want := after.Since(before), (Counters{"rose": 3, "wrapped": 5, "reset": 4, "wide": 6}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyRDMACountsAsSent(t *testing.T) {
	const port, netdev = "class/infiniband/nic/ports/1/", "class/net/eth/statistics/tx_bytes"
	for _, c := range []struct {
		name, link string
		moves      map[string]int
		sent       uint64
	}{
		{"ConnectX", Ethernet, map[string]int{port + "counters/port_xmit_data": 100, netdev: 9000}, 400},
		{"IP over InfiniBand", InfiniBand, map[string]int{port + "counters/port_xmit_data": 100, netdev: 390}, 10},
		{"EFA", "Unknown", map[string]int{port + "hw_counters/tx_bytes": 100}, 100},
		{"soft-RoCE", Ethernet, map[string]int{port + "hw_counters/sent_pkts": 1, netdev: 500}, 500},
		{"TCP beside soft-RoCE", Ethernet, map[string]int{port + "hw_counters/sent_pkts": 0, netdev: 500}, 0},
	} {
		s := makeSysfs(t)
		readAfter := func(times int) Counters {
			for file, move := range c.moves {
				s.write(file, fmt.Sprint(1000+times*move))
			}
			return ReadCounters(s.root, NIC{Name: "nic", Port: 1, Netdev: "eth", LinkLayer: c.link})
		}
		before := readAfter(0)
		if moved := readAfter(1).Since(before); moved.SentBytes() != c.sent || !before.CountsBytes() {
			t.Errorf("%s: %d bytes from %v", c.name, moved.SentBytes(), moved)
		}
	}
}

func TestCountersAreSortedIntoKinds(t *testing.T) {
	troubles := Counters{"out_of_sequence": 1, "packet_seq_err": 1, "carrier_changes": 1, "local_ack_timeout_err": 1, "roce_adp_retrans": 1}
	congestion := Counters{"np_cnp_sent": 1, "rp_cnp_handled": 1, "np_ecn_marked_roce_packets": 1, "retrans_pkts": 1, "retrans_timeout_events": 1}
	all := Counters{"port_xmit_data": 1, "rx_write_requests": 1, "unicast_rcv_packets": 1, "ack_deferred": 1}
	maps.Copy(all, troubles)
	maps.Copy(all, congestion)
	if !maps.Equal(all.Errors(), troubles) || !maps.Equal(all.Congestion(), congestion) {
		t.Errorf("errors are %v, and congestion is %v", all.Errors(), all.Congestion())
	}
}

func TestWhyMemoryCannotBePinned(t *testing.T) {
	s := makeSysfs(t)
	s.write("status", "VmPin:\t    6144 kB")
	s.write("sound", "CmaTotal: 100 kB\nCmaFree: 90 kB")
	s.write("faulty", "CmaTotal: 0 kB\nCmaFree: 90 kB")
	for _, c := range []struct {
		size          uint64
		meminfo, want string
	}{
		{4 << 20, "sound", "limit is 8.0 MiB, and at least 10 MiB are needed"},
		{1 << 20, "faulty", "CmaFree above CmaTotal"},
		{1 << 20, "sound", "<nil>"},
	} {
		if err := whyCannotPin(c.size, 8<<20, filepath.Join(s.root, "status"), filepath.Join(s.root, c.meminfo)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
