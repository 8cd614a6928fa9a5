package nixl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestChooseBackend(t *testing.T) {
	const dangling, loop = "../absent/efa", "driver"
	for name, c := range map[string]struct {
		netdev   string
		drivers  map[string]string // by RDMA device
		backend  Backend
		evidence string
	}{
		"EFA on a host":      {"efa0", nil, Libfabric, "efa0 is an EFA network interface"},
		"EFA in a container": {"eth0", map[string]string{"mlx5_0": "mlx5_core", "rdmap16s27": "efa"}, Libfabric, "rdmap16s27 has the efa driver"},
		"other RDMA":         {"ib0", map[string]string{"mlx5_0": "mlx5_core", "mlx5_1": "mlx5_core"}, UCX, "no RDMA device is an EFA: mlx5_0, mlx5_1"},
		"lookalikes":         {"defa0", map[string]string{"efa_0": "efa_nv"}, UCX, "no RDMA device is an EFA: efa_0"},
		"none":               {"eth0", nil, UCX, "there is no RDMA device"},
		"unreadable":         {"eth0", map[string]string{"a": dangling, "b": loop}, UCX, "the driver of a, b cannot be read"},
		"EFA after that":     {"eth0", map[string]string{"a": dangling, "b": "efa"}, Libfabric, "b has the efa driver"},
	} {
		t.Run(name, func(t *testing.T) {
			sysfs := t.TempDir()
			touch(t, filepath.Join(sysfs, "class/net", c.netdev, "mtu"))
			must(t, os.Mkdir(filepath.Join(sysfs, "class/infiniband"), 0o755))
			for device, driver := range c.drivers {
				if driver != dangling && driver != loop {
					driver = filepath.Dir(touch(t, filepath.Join(sysfs, "bus/pci/drivers", driver, "bind")))
				}
				folder := filepath.Join(sysfs, "devices", device)
				must(t, os.MkdirAll(filepath.Join(folder, "device"), 0o755))
				must(t, os.Symlink(driver, filepath.Join(folder, "device/driver")))
				must(t, os.Symlink(folder, filepath.Join(sysfs, "class/infiniband", device)))
			}
			if backend, evidence := ChooseBackend(sysfs); backend != c.backend || !strings.Contains(evidence, c.evidence) {
				t.Errorf("got %s because %q, want %s because %q", backend, evidence, c.backend, c.evidence)
			}
		})
	}
}
