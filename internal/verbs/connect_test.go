package verbs

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"epbench/internal/host"
)

func TestInfiniBandAddressing(t *testing.T) {
	for _, c := range []struct {
		peer        string
		here, there bool // needs a GRH
		want        string
	}{
		{"fec0:0:c001:1::2", false, false, "LID 0x7, global 0"},
		{"fec0:0:c002:1::2", false, false, "LID 0x7, global 0"},
		{"fec0:0:c001:1::2", true, false, "LID 0x7, global 1"},
		{"fec0:0:c001:1::2", false, true, "LID 0x7, global 1"},
		{"fec0:0:c009:2::2", false, false, "LID 0xc009, global 1"},
		{"fec0:0:0:2::2", false, false, "LID 0x7, global 1"},
	} {
		port := &Port{NIC: host.NIC{LinkLayer: host.InfiniBand}, GID: host.GID{Addr: netip.MustParseAddr("fec0:0:c001:1::1")}, needsGRH: c.here}
		attr := port.addressing(Address{GID: netip.MustParseAddr(c.peer), LID: 7, NeedsGRH: c.there}, Route{})
		if got := fmt.Sprintf("LID %#x, global %d", attr.dlid, attr.is_global); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestBothEndsChooseOnePartition(t *testing.T) {
	for _, c := range []struct {
		a, b []uint16
		want uint16 // 0 for none
	}{
		{[]uint16{0xffff, 0x8001}, []uint16{0xffff, 0x8001}, 0x7fff},
		{[]uint16{0x7fff, 0x8001}, []uint16{0x7fff, 0x8002, 0x8001}, 1},
		{[]uint16{0xffff, 0x8001}, []uint16{0x7fff, 0x8001}, 1},
		{[]uint16{0x8002, 0x8001}, []uint16{0x8001, 0x8002}, 1},
		{[]uint16{0xffff}, []uint16{0x7fff}, 0x7fff},
		{[]uint16{0x7fff, 0x8001}, []uint16{0x7fff, 0x8002}, 0},
	} {
		for _, ends := range [][2][]uint16{{c.a, c.b}, {c.b, c.a}} {
			key, found := commonPartition(ends[0], ends[1])
			if key&^fullMember != c.want || found != slices.Contains(ends[0], key) {
				t.Errorf("%#04x: got %#04x, %v", ends, key, found)
			}
		}
	}
}

func TestPinningAPartition(t *testing.T) {
	port := &Port{pkeys: []uint16{0xffff, 0x8000, 0x8005}}
	if port.PinPartition(1) == nil || port.PinPartition(3) == nil {
		t.Error("an index with no key was pinned")
	}
	must(t, port.PinPartition(2))
	if !slices.Equal(port.pkeys, []uint16{0, 0, 0x8005}) {
		t.Errorf("the table is %#04x", port.pkeys)
	}
}
