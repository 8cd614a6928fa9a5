package host

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"epbench/ring"
)

func (s madeSysfs) nics() []NIC {
	nics, err := NICs(s.root)
	s.check(err)
	return nics
}

func (s madeSysfs) wantFabric(want string) {
	s.t.Helper()
	var ids []string
	for _, nic := range Fabric(s.nics()) {
		ids = append(ids, nic.ID())
	}
	if got := strings.Join(ids, " "); got != want {
		s.t.Errorf("the fabric is %q, want %q", got, want)
	}
}

func TestABondHasTheRateOfItsWorkingMembers(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"bond0/bonding/mode", "802.3ad 4", "400 2"},
		{"bond0/bonding/mode", "active-backup 1", "200 0"},
		{"eth1/operstate", "down", "200 0"},
		{"eth1/speed", "-1", "200 0"},
		{"eth1/device/infiniband/another/node_type", "1: CA", "200 0"},
	} {
		s := makeSysfs(t)
		s.nic("bonded", underSwitch(0x10, 0), 0, madeRoCE)
		s.write("class/infiniband/bonded/ports/1/gid_attrs/ndevs/0", "bond0")
		s.write("class/net/bond0/bonding/slaves", "eth0 eth1")
		s.link("class/net/eth0/device", "devices/"+underSwitch(0x10, 0))
		s.write("class/net/eth0/speed", "200000")
		s.write("class/net/eth1/speed", "200000")
		s.write("class/net/"+c.file, c.text)
		if nic := s.nics()[0]; fmt.Sprint(nic.Rate, nic.BondMembers) != c.want {
			t.Errorf("%+v: got %+v", c, nic)
		}
	}
}

func TestVirtualFunctionsCountOnce(t *testing.T) {
	s := makeSysfs(t)
	s.nic("compute", underSwitch(0x10, 0), 0, madeNDR)
	for i := range 4 {
		function := fmt.Sprint("pci0000:80/0000:80:00.", i+1)
		s.nic(fmt.Sprint("front", i), function, 0, madeRoCE)
		s.link("devices/"+function+"/physfn", "devices/pci0000:80/0000:80:00.0")
	}
	s.wantFabric("compute")
}

func TestAContainerGetsOnlyTheDevicesThatItCanOpen(t *testing.T) {
	outer := makeSysfs(t)
	s := madeSysfs{t, filepath.Join(outer.root, "sys")}
	for i, name := range []string{"hosts", "ours"} {
		s.nic(name, underSwitch(0x10, i), 0, madeNDR)
		s.write(fmt.Sprintf("class/infiniband_verbs/uverbs%d/ibdev", i), name)
	}
	s.wantFabric("hosts ours") // with no device file at all, opening one says why
	outer.write("dev/infiniband/uverbs1", "")
	s.wantFabric("ours")
}

func TestPortsForVerbs(t *testing.T) {
	const linkLocal, both = "1 v2 fe80::1", "1 v2 fe80::1, 3 v2 10.0.0.1"
	for _, c := range []struct {
		first, second string
		site          ring.Env
		want          string
	}{
		{both, both, ring.Env{}, "[a b] []"},
		{both, both, ring.Env{HCAs: "^a"}, "[b] []"},
		{both, both, ring.Env{HCAs: "mlx5"}, `"mlx5", which allows no active port among [a b]`},
		{linkLocal, both, ring.Env{}, "[b] [verbs cannot use a port: a has no"},
		{linkLocal, linkLocal, ring.Env{}, "[a b] [no RoCE port has an IP address"},
		{linkLocal, both, ring.Env{GIDIndex: "1"}, "[a b] []"},
		{linkLocal, linkLocal, ring.Env{GIDIndex: "3"}, "a has no GID at index 3"},
	} {
		s := makeSysfs(t)
		for i, table := range []string{c.first, c.second} {
			name := string(rune('a' + i))
			s.nic(name, underSwitch(0x10, i), 0, madeRoCE)
			s.gids(name, strings.Split(table, ",")...)
		}
		var warnings []string
		pairings, err := PairAddressedNICs(s.root, []string{""}, c.site, func(text string) { warnings = append(warnings, text) })
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(pairings[0].NICs, warnings)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestGIDsOfThisNamespaceAndRoutableOnesComeFirst(t *testing.T) {
	for link, table := range map[string]string{
		Ethernet:   "0 v2 192.0.2.77, 1 v2 127.0.0.1",
		InfiniBand: "0 v1 fec0:0:0:1::5, 1 v1 fec0:0:c001:1::5",
	} {
		s := makeSysfs(t)
		s.gids("nic", strings.Split(table, ",")...)
		if gid, err := ChooseGID(s.root, NIC{Name: "nic", Port: 1, LinkLayer: link}, netip.Addr{}); err != nil || gid.Index != 1 {
			t.Errorf("%s: got %+v, %v", link, gid, err)
		}
	}
}

func TestPKeysAreReadInOrder(t *testing.T) {
	s := makeSysfs(t)
	for index, key := range []string{"0x7fff", "0x0000", "0x8012"} {
		s.write(fmt.Sprint("class/infiniband/nic/ports/1/pkeys/", index), key)
	}
	if got := fmt.Sprintf("%x", PKeys(s.root, NIC{Name: "nic", Port: 1})); got != "[7fff 0 8012]" {
		t.Errorf("got %s", got)
	}
}
