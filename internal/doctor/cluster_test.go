package doctor

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/host"
)

func (c cluster) report() (r Report) {
	for _, s := range c {
		r.Nodes = append(r.Nodes, s.finish(followUpResult{}))
	}
	return r
}

func TestSwitchedClustersRaiseNoAlarm(t *testing.T) {
	for _, nodes := range []int{1, 2, 3, 4, 300} {
		c := switched(nodes)
		c[0].NICs[0].MTU, c[0].NICs[0].Counters = 9216, host.Counters{"carrier_changes": 4, "link_downed": 1}
		if order := c.check(); order != nil {
			t.Errorf("%d nodes make the ring %v", nodes, order)
		}
		wantFindings(t, c)
	}
	// Two racks of two have subnets of two ports, as a ring's cables do.
	racks := switched(4)
	for n, s := range racks {
		s.plug("mlx5_2", "0000:14:00.1", "")
		for rail := range 2 {
			s.Ports[rail].IPv4 = fmt.Sprintf("10.%d.%d.%d/24", rail, n/2, 1+n)
		}
	}
	racks.check()
	wantFindings(t, racks, `gpu... info \(link\): mlx5_2 is DOWN, and seems to be spare`, `gpu... info \(ring\): the fabric is assumed to be switched`)
}

// The first node is the odd one, so that it cannot pass for the standard.
func TestMinorityIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(*survey){
		`warning \(driver\): the nvidia driver is 570.1 here but 580.95.05 on gpu\[001-004\]`: func(s *survey) { s.Drivers["nvidia"] = "570.1" },
		`warning \(library\): the nixl library is not usable here but 1.5.1`:                  func(s *survey) { s.Libraries["nixl"] = backends.Library{Error: "gone"} },
		`warning \(firmware\): the firmware of each MT_1 NIC is 28.39 and 28.43 here`:         func(s *survey) { s.NICs[1].Firmware = "28.39" },
		`warning \(firmware\): the firmware of each H100 is 95 and 96.00 here`:                func(s *survey) { s.GPUs[0].Firmware = "95" },
		`warning \(gpu\): the set of GPUs is 1 × H100 here but 2 × H100`:                      func(s *survey) { s.GPUs = s.GPUs[:1] },
		`warning \(rate\): mlx5_1 runs at 100 Gb/s, against 200 on other nodes`:               func(s *survey) { s.NICs[1].Rate = 100 },
		`(warning \(mtu\): the MTU of mlx5_0 is 1500 here|info \(mtu\))`:                      func(s *survey) { s.NICs[0].MTU = 1500 },
		`info \(gid\): the GID index of mlx5_0 is 5 here but 3`:                               func(s *survey) { s.NICs[0].GID.Index = 5 },
		`error \(link\): the node has 1 of the 2 active`:                                      func(s *survey) { s.NICs = s.NICs[:1] },
		`error \(nixl-backend\): NIXL's backend is LIBFABRIC here but UCX`:                    func(s *survey) { s.NIXLBackend = "LIBFABRIC" },
		`warning \(cpus\): 2 ranks would share 1 CPU and`:                                     func(s *survey) { s.CPUs = s.CPUs[:1] },
		`warning \(cpus\): a cgroup allows 1.5 CPUs' worth of time for 2 ranks`:               func(s *survey) { s.CPUQuota = 1.5 },
	} {
		c := switched(5)
		spoil(c[0])
		c.check()
		wantFindings(t, c, "gpu000 "+want)
	}
	c := switched(5)
	c[0].NICs[0].Board, c[0].NICs[0].Firmware = "MT_2", "32.41" // another model
	c[1].NICs[0].GID.Address = c[3].NICs[0].GID.Address
	c.check()
	wantFindings(t, c, `gpu001 error \(address\): the RoCE address 10.0.0.4 is duplicated on gpu\[001,003\]`, `gpu003 error \(address\)`)
}

func TestGPUDirectNeedsOneWay(t *testing.T) {
	for _, peerMem := range []bool{false, true} {
		c := switched(1)
		c[0].GPUs[1].DMABuf, c[0].PeerMem = false, peerMem
		c.check()
		if peerMem {
			wantFindings(t, c)
		} else {
			wantFindings(t, c, `gpu000 warning \(gpudirect\): there is neither DMA-BUF nor peermem`)
		}
	}
}

func TestTextOfManyNodes(t *testing.T) {
	c := switched(500)
	c[17].Drivers["nvidia"], c[18].Drivers["nvidia"] = "570.1", "570.1"
	c[400].NICs = c[400].NICs[:1]
	for n, s := range c[100:300] {
		s.NICs[0].Counters = host.Counters{"symbol_error": uint64(1000 + n)}
	}
	c.check()
	var out strings.Builder
	if err := c.report().Write(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"gpu[000-016,019-399,401-499]\n  nixl: 1.5.1",
		"gpu[017-018]: the same, but\n  Drivers: nvidia 570.1\n\n",
		"gpu400: the same, but\n  lacks RDMA device: mlx5_1\n\nFindings on gpu400\n  error (link)",
		"Findings on gpu[017-018]\n  warning (driver)",
		"Findings on gpu[108-299]\n  warning (counters): 192 more",
		"\n500 nodes: 1 error on gpu400; 201 warnings on gpu[017-018,100-299]\n",
	} {
		if !strings.Contains(out.String(), want) || strings.Count(out.String(), "\n") > 60 {
			t.Fatalf("want under 60 lines, with %q, and got:\n%s", want, &out)
		}
	}
}
