package host

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"epbench/ring"
)

// gids fills a port's table from "INDEX VERSION ADDRESS" lines.
func (s madeSysfs) gids(device string, entries ...string) {
	for _, entry := range entries {
		words := strings.Fields(entry)
		port := "class/infiniband/" + device + "/ports/1/"
		s.write(port+"gids/"+words[0], netip.AddrFrom16(netip.MustParseAddr(words[2]).As16()).StringExpanded())
		s.write(port+"gid_attrs/types/"+words[0], map[string]string{"v1": "IB/RoCE v1", "v2": "RoCE v2"}[words[1]])
	}
}

func TestGIDIsChosenByWhatItHolds(t *testing.T) {
	for _, c := range []struct {
		link, table, want string
		index             int // -1 for none
	}{
		{Ethernet, "0 v1 fe80::1, 1 v2 fe80::1, 2 v1 10.0.0.1, 3 v2 10.0.0.1", "", 3},
		{Ethernet, "2 v1 fd00::1, 3 v2 fd00::1, 4 v1 10.0.0.1, 5 v2 10.0.0.1", "", 5},
		{Ethernet, "3 v2 ::, 9 v2 10.0.0.1, 11 v2 10.0.1.1", "", 9},
		{Ethernet, "3 v2 10.0.0.1, 5 v2 10.0.1.1", "10.0.1.1", 5},
		{Ethernet, "3 v2 169.254.0.1, 5 v2 10.0.0.1", "", 5},
		{Ethernet, "1 v2 fe80::1, 3 v2 169.254.0.1", "", 3},
		{Ethernet, "1 v2 fe80::1, 3 v2 fd00::1", "", 3},
		{Ethernet, "1 v2 fe80::1, 2 v1 10.0.0.1", "", -1},
		{Ethernet, "3 v2 10.0.0.1", "10.0.1.1", -1},
		{InfiniBand, "0 v1 fe80::2:c903:1:2, 1 v1 fe80::", "", 0},
	} {
		s := makeSysfs(t)
		s.gids("nic", strings.Split(c.table, ",")...)
		want, _ := netip.ParseAddr(c.want)
		gid, err := ChooseGID(s.root, NIC{Name: "nic", Port: 1, LinkLayer: c.link}, want)
		if err != nil {
			gid.Index = -1
		}
		if gid.Index != c.index {
			t.Errorf("%+v: got %+v, %v", c, gid, err)
		}
	}
}

func TestPortsWithNoAddressAreLeftIdle(t *testing.T) {
	s := makeSysfs(t)
	s.nic("bare", underSwitch(0x10, 0), 0, madeRoCE)
	s.nic("addressed", underSwitch(0x10, 1), 0, madeRoCE)
	var idle []string
	pair := func() ([]Pairing, error) {
		idle = nil
		return PairAddressedNICs(s.root, []string{""}, ring.Env{}, func(why string) { idle = append(idle, why) })
	}
	if _, err := pair(); !strings.Contains(fmt.Sprint(err), "bare has no RoCE v2 GID") {
		t.Errorf("with no address at all, got %v", err)
	}
	s.gids("addressed", "3 v2 10.0.0.1")
	if got, err := pair(); err != nil || !slices.Equal(got[0].NICs, []string{"addressed"}) || len(idle) != 1 {
		t.Errorf("got %v, %v, with %v idle", got, err, idle)
	}
}
