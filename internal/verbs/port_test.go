package verbs

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"epbench/internal/host"
)

func TestAPinnedGIDMustBeRoCEv2ForTheAddress(t *testing.T) {
	sysfs, nic := t.TempDir(), host.NIC{Name: "mlx5_0", Port: 1, LinkLayer: host.Ethernet}
	// A ConnectX lists each address twice.
	for index, addr := range []string{"fe80::1", "fe80::1", "::ffff:10.0.0.1", "::ffff:10.0.0.1"} {
		for kind, text := range map[string]string{"gids": addr, "gid_attrs/types": []string{"IB/RoCE v1", "RoCE v2"}[index%2]} {
			folder := filepath.Join(sysfs, "class/infiniband/mlx5_0/ports/1", kind)
			must(t, os.MkdirAll(folder, 0o755))
			must(t, os.WriteFile(filepath.Join(folder, strconv.Itoa(index)), []byte(text+"\n"), 0o644))
		}
	}
	for index, want := range map[int]string{1: "that is fe80::1 (RoCE v2)", 2: "that is 10.0.0.1 (IB/RoCE v1)", 3: "<nil>", 4: "no GID at index 4"} {
		_, err := GIDChoice{Index: &index, Addr: netip.MustParseAddr("10.0.0.1")}.find(sysfs, nic)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("index %d: got %v, want %s", index, err, want)
		}
	}
}
