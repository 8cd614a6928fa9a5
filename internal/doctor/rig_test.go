package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/ring"
)

// wantFindings takes a pattern for each finding, as "HOST severity (check): message", in any order.
func wantFindings(t *testing.T, c cluster, patterns ...string) {
	t.Helper()
	var found []string
	for _, s := range c {
		for _, f := range s.Findings {
			found = append(found, fmt.Sprint(s.Host, " ", f))
		}
	}
	all := strings.Join(found, "\n")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(all) {
			t.Errorf("no finding matches %s among:\n%s", pattern, all)
		}
	}
	for _, f := range found {
		if len(patterns) == 0 || !regexp.MustCompile("^("+strings.Join(patterns, "|")+")").MatchString(f) {
			t.Errorf("unexpected: %s", f)
		}
	}
}

// healthy has two GPUs and no NIC yet.
func healthy(name string) *survey {
	s := newSurvey(name)
	s.tasks, s.CPUs, s.NIXLBackend = []int{0}, []int{0, 1, 2, 3}, "UCX"
	s.Drivers["nvidia"], s.Libraries = "580.95.05", backends.Libraries{"nixl": {Version: "1.5.1"}}
	for i := range 2 {
		s.GPUs = append(s.GPUs, GPU{
			UUID: fmt.Sprint("GPU-", name, i), Model: "H100", PCIAddress: fmt.Sprintf("0000:%d3:00.0", i+1), Firmware: "96.00", GPUDirect: true, DMABuf: true,
		})
	}
	return s
}

// plug adds an active RoCE port, or with no address one that is down.
func (s *survey) plug(device, pci, ipv4 string) {
	nic := NIC{NIC: host.NIC{Name: device, PCI: pci, Port: 1, State: "DOWN", LinkLayer: host.Ethernet, Rate: 200, Netdev: "e-" + device}}
	nic.Firmware, nic.Board, nic.MTU = "28.43", "MT_1", 9000
	if address, _, found := strings.Cut(ipv4, "/"); found {
		nic.State, nic.GID = "ACTIVE", &GID{3, address}
	}
	s.NICs = append(s.NICs, nic)
	s.Ports = append(s.Ports, ring.Port{Netdev: nic.Netdev, IPv4: ipv4, Device: device, PCI: pci, GIDIndex: 3, MTU: nic.MTU, State: nic.State})
}

// switched nodes have two rails.
func switched(nodes int) (c cluster) {
	for n := range nodes {
		s := healthy(fmt.Sprintf("gpu%03d", n))
		for rail := range 2 {
			s.plug(fmt.Sprint("mlx5_", rail), fmt.Sprintf("0000:%d4:00.0", rail+1), fmt.Sprintf("10.%d.%d.%d/16", rail, n/250, 1+n%250))
		}
		c = append(c, s)
	}
	return c
}

// sparks gives port P of domain D of each node its address.
func sparks(nodes int, address func(node, domain, port int) string) (c cluster) {
	for n := range nodes {
		s := healthy(fmt.Sprint("n", n))
		s.GPUs = nil
		for hca := range 4 {
			s.plug(fmt.Sprint("hca", hca), fmt.Sprintf("%04d:01:00.%d", hca/2*2, hca%2), address(n, hca/2, hca%2))
		}
		c = append(c, s)
	}
	return c
}

// ringOfFour has cable C from port 0 of node C to port 1 of the next.
func ringOfFour(node, domain, port int) string {
	return fmt.Sprintf("10.%d.%d.%d/24", domain, (node+4-port)%4, 1+port)
}

// A tree is a made-up sysfs.
type tree struct {
	t    *testing.T
	root string
}

func (s tree) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// clear makes way for a new file.
func (s tree) clear(name string) string {
	path := filepath.Join(s.root, name)
	s.must(os.RemoveAll(path))
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

// set takes "file=text" and "link>target".
func (s tree) set(folder string, entries ...string) {
	for _, entry := range entries {
		if name, text, isFile := strings.Cut(entry, "="); isFile {
			s.must(os.WriteFile(s.clear(folder+name), []byte(text+"\n"), 0o644))
		} else {
			name, target, _ := strings.Cut(entry, ">")
			s.must(os.Symlink(filepath.Join(s.root, target), s.clear(folder+name)))
		}
	}
}

// The folders of a server with a GPU and a RoCE NIC under one switch.
const (
	rootPort = "devices/pci0000:10/0000:10:01.0/"
	upstream = rootPort + "0000:11:00.0/"
	gpuSlot  = upstream + "0000:12:00.0/"
	nicSlot  = upstream + "0000:12:01.0/"
	gpuCard  = gpuSlot + "0000:13:00.0/"
	nicCard  = nicSlot + "0000:14:00.0/"
	device   = "class/infiniband/mlx5_0/"
	port     = device + "ports/1/"
)

func server(t *testing.T) tree {
	s := tree{t, t.TempDir()}
	for _, folder := range []string{rootPort, upstream, gpuSlot, nicSlot, gpuCard, nicCard} {
		s.set(folder, "max_link_speed=32.0 GT/s PCIe", "current_link_speed=32.0 GT/s PCIe", "max_link_width=16", "current_link_width=16", "numa_node=0")
		s.set("bus/pci/devices/", filepath.Base(folder)+">"+folder)
	}
	s.set(device, "device>"+nicCard, "fw_ver=28.43.1014", "board_id=MT_0000000838")
	s.set(port, "state=4: ACTIVE", "link_layer=Ethernet", "rate=400 Gb/sec (4X NDR)", "counters/symbol_error=0", "counters/port_xmit_wait=N/A (no PMA)")
	const linkLocal, ipv4 = "fe80:0000:0000:0000:0000:00ff:fe00:0001", "0000:0000:0000:0000:0000:ffff:0a00:0001"
	for index, address := range []string{linkLocal, linkLocal, ipv4, ipv4} {
		s.gid(index, address, []string{"IB/RoCE v1", "RoCE v2"}[index%2])
	}
	s.set("class/net/made0/", "mtu=9000", "carrier_changes=2")
	return s
}

func (s tree) gid(index int, address, kind string) {
	s.set(port, fmt.Sprintf("gids/%d=%s", index, address), fmt.Sprintf("gid_attrs/types/%d=%s", index, kind), fmt.Sprintf("gid_attrs/ndevs/%d=made0", index))
}

// examine does all that reads sysfs, on a node "a" with the first GPU.
func (s tree) examine(settings ...string) *survey {
	for _, setting := range append([]string{"B12X_ROCE_HCA=", "NCCL_IB_HCA=", "B12X_ROCE_GID_INDEX=", "NCCL_IB_GID_INDEX="}, settings...) {
		name, value, _ := strings.Cut(setting, "=")
		s.t.Setenv(name, value)
	}
	node, b := healthy("a"), probeOptions{Sysfs: s.root}
	node.GPUs = node.GPUs[:1]
	node.readNICs(b)
	node.readPCIe(b)
	cluster{node}.check()
	node.finish(cluster{node}.followUps(1)[0].run(s.root))
	return node
}
