package host

import (
	"encoding/json"
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestNICsDescribeEveryPort(t *testing.T) {
	s := makeSysfs(t)
	s.nic("a_dual", underSwitch(0x80, 0), 1, madePort{"mlx4_core", "InfiniBand", "2.5 Gb/sec (1X SDR)", "2: INIT"}, madeSlow)
	s.write("devices/"+underSwitch(0x80, 0)+"/net/ib0/dev_port", "0")
	s.write("devices/"+underSwitch(0x80, 0)+"/net/eth1/dev_port", "1")
	s.nic("bonded", underSwitch(0x10, 0), 0, madeRoCE)
	s.write("devices/"+underSwitch(0x10, 0)+"/net/eth0/dev_port", "0")
	s.write("class/infiniband/bonded/ports/1/gid_attrs/ndevs/0", "bond0")
	s.nic("soft", "virtual", 0, madeSlow)

	got, err := NICs(s.root)
	want := []NIC{
		{"soft", "", "", 1, "ACTIVE", "Ethernet", 25, "", -1, 0, ""},
		{"bonded", "0000:13:00.0", "mlx5_core", 1, "ACTIVE", "Ethernet", 200, "bond0", 0, 0, ""},
		{"a_dual", "0000:83:00.0", "mlx4_core", 1, "INIT", "InfiniBand", 2.5, "ib0", 1, 0, ""},
		{"a_dual", "0000:83:00.0", "mlx4_core", 2, "ACTIVE", "Ethernet", 25, "eth1", 1, 0, ""},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestNICsAbsentOrUnlistable(t *testing.T) {
	s := makeSysfs(t)
	if nics, err := NICs(s.root); nics != nil || err != nil {
		t.Errorf("got %v, %v from an empty tree", nics, err)
	}
	s.write("class/infiniband", "not a folder")
	if _, err := NICs(s.root); err == nil {
		t.Error("a class that cannot be listed passed for an empty one")
	}
}

func TestNICsSurviveOddFiles(t *testing.T) {
	const device, port = "devices/pci0000:00/0000:00:04.0", "class/infiniband/odd/ports/1"
	damage := map[string]func(s madeSysfs, name string){
		"missing": func(s madeSysfs, name string) { s.clear(name) },
		"empty":   func(s madeSysfs, name string) { s.write(name, "") },
		"binary":  func(s madeSysfs, name string) { s.write(name, "\xff\x00: ") },
		"nan":     func(s madeSysfs, name string) { s.write(name, "NaN Gb/sec") },
		"inf":     func(s madeSysfs, name string) { s.write(name, "Inf Gb/sec") },
		"folder":  func(s madeSysfs, name string) { s.check(os.Mkdir(s.clear(name), 0o755)) },
		"loop":    func(s madeSysfs, name string) { s.link(name, name) },
		"pipe":    func(s madeSysfs, name string) { s.check(syscall.Mkfifo(s.clear(name), 0o644)) },
	}
	for _, name := range []string{
		port, port + "/state", port + "/rate", port + "/link_layer", "class/infiniband/odd/ports",
		"class/infiniband/odd", "class/infiniband/odd/device", device + "/numa_node", device + "/driver", device + "/net",
	} {
		for how, spoil := range damage {
			s := makeSysfs(t)
			s.nic("odd", "pci0000:00/0000:00:04.0", 0, madeSlow)
			s.nic("good", "pci0000:00/0000:00:05.0", 0, madeNDR)
			gpu := s.device("pci0000:00/0000:00:06.0", 0)
			spoil(s, name)
			nics, err := NICs(s.root)
			s.check(err)
			if _, err := json.Marshal(nics); err != nil {
				t.Errorf("%s %s: %v", how, name, err)
			}
			if got, err := PairNICs(s.root, []string{gpu}); err != nil || !slices.Equal(got[0].NICs, []string{"good"}) {
				t.Errorf("%s %s: got %v, %v", how, name, got, err)
			}
		}
	}
}
