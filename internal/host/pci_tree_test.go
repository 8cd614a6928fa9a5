package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A madeSysfs is a made-up sysfs, with relative links as the kernel makes them.
type madeSysfs struct {
	t    *testing.T
	root string
}

func makeSysfs(t *testing.T) madeSysfs { return madeSysfs{t, t.TempDir()} }

func (s madeSysfs) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// clear makes way for a new file, and returns its full path.
func (s madeSysfs) clear(name string) string {
	path := filepath.Join(s.root, name)
	s.check(os.RemoveAll(path))
	s.check(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (s madeSysfs) write(name, text string) {
	s.check(os.WriteFile(s.clear(name), []byte(text+"\n"), 0o644))
}

func (s madeSysfs) link(name, target string) {
	relative, err := filepath.Rel(filepath.Dir(name), target)
	s.check(err)
	s.check(os.Symlink(relative, s.clear(name)))
}

// device adds a PCI device by its path under devices/, and returns its address.
func (s madeSysfs) device(path string, numa int) string {
	address := filepath.Base(path)
	s.write("devices/"+path+"/numa_node", fmt.Sprint(numa))
	s.link("bus/pci/devices/"+address, "devices/"+path)
	return address
}

type madePort struct{ driver, linkLayer, rate, state string }

var (
	madeNDR  = madePort{"mlx5_core", "InfiniBand", "400 Gb/sec (4X NDR)", "4: ACTIVE"}
	madeRoCE = madePort{"mlx5_core", "Ethernet", "200 Gb/sec (4X HDR)", "4: ACTIVE"}
	madeEFA  = madePort{"efa", "Unknown", "100 Gb/sec (4X EDR)", "4: ACTIVE"}
	madeSlow = madePort{"mlx5_core", "Ethernet", "25 Gb/sec (1X EDR)", "4: ACTIVE"}
	madeDown = madePort{"mlx5_core", "InfiniBand", "10 Gb/sec (4X SDR)", "1: DOWN"}
)

// nic adds an RDMA device. One whose path is "virtual" is software.
func (s madeSysfs) nic(name, path string, numa int, ports ...madePort) {
	folder := "devices/" + path + "/infiniband/" + name
	if path != "virtual" {
		s.device(path, numa)
		s.link(folder+"/device", "devices/"+path)
		s.link("devices/"+path+"/driver", "bus/pci/drivers/"+ports[0].driver)
	}
	for i, port := range ports {
		for file, text := range map[string]string{"state": port.state, "rate": port.rate, "link_layer": port.linkLayer} {
			s.write(fmt.Sprintf("%s/ports/%d/%s", folder, i+1, file), text)
		}
	}
	s.link("class/infiniband/"+name, folder)
}

// underSwitch is the path of a device on one port of the switch below a root bus.
func underSwitch(bus, port int) string {
	return fmt.Sprintf("pci0000:%02x/0000:%02x:01.0/0000:%02x:00.0/0000:%02x:%02x.0/0000:%02x:00.0", bus, bus, bus+1, bus+2, port, bus+3+port)
}

func TestNearCPUs(t *testing.T) {
	s := makeSysfs(t)
	gpu := s.device(underSwitch(0x18, 0), 0)
	for text, want := range map[string]string{"0-55,112-167": "0-55,112-167", "": "", "(null)": "", "0-3 x": ""} {
		s.write("devices/"+underSwitch(0x18, 0)+"/local_cpulist", text)
		if got := NearCPUs(s.root, strings.ToUpper(gpu)); got != want {
			t.Errorf("from %q got %q, want %q", text, got, want)
		}
	}
	s.write("bus/pci/devices/local_cpulist", "1")
	for _, address := range []string{"", ".", "0000:ff:00.0"} {
		if got := NearCPUs(s.root, address); got != "" {
			t.Errorf("for %q got %q, want nothing", address, got)
		}
	}
}
