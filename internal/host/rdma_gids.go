package host

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// The link layers that have RC queue pairs.
const (
	InfiniBand = "InfiniBand"
	Ethernet   = "Ethernet"
)

// A GID is an entry of a port's table of addresses.
type GID struct {
	Index  int
	Addr   netip.Addr // plain IPv4 for ::ffff:a.b.c.d
	Type   string     // "RoCE v2" or "IB/RoCE v1"
	Netdev string
}

// Routed says whether packets from this GID follow the host's IP routes.
func (g GID) Routed() bool { return g.Type == "RoCE v2" }

func (n NIC) folder(sysfs string) string {
	return filepath.Join(rdmaClass(sysfs), n.Name, "ports", strconv.Itoa(n.Port))
}

// eachGID yields the entries in use, in order. It reads no further than it must:
// a table has up to 1024.
func eachGID(sysfs string, nic NIC) iter.Seq[GID] {
	var indices []int
	entries, _ := os.ReadDir(filepath.Join(nic.folder(sysfs), "gids"))
	for _, entry := range entries {
		if index, err := strconv.Atoi(entry.Name()); err == nil {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	return func(yield func(GID) bool) {
		for _, index := range indices {
			if gid, inUse := readGID(sysfs, nic, index); inUse && !yield(gid) {
				return
			}
		}
	}
}

func readGID(sysfs string, nic NIC, index int) (gid GID, inUse bool) {
	folder, name := nic.folder(sysfs), strconv.Itoa(index)
	addr, err := netip.ParseAddr(sysfsText(folder, "gids", name))
	// An empty entry is all zeros, or on InfiniBand a prefix alone.
	if bytes := addr.As16(); err != nil || [8]byte(bytes[8:]) == [8]byte{} {
		return gid, false
	}
	return GID{index, addr.Unmap(), sysfsText(folder, "gid_attrs", "types", name), sysfsText(folder, "gid_attrs", "ndevs", name)}, true
}

// GIDAt returns the entry that a user has pinned.
func GIDAt(sysfs string, nic NIC, index int) (GID, error) {
	gid, inUse := readGID(sysfs, nic, index)
	if !inUse {
		return gid, fmt.Errorf("%s has no GID at index %d; indices move, so leave the index unset to have it found", nic.ID(), index)
	}
	return gid, nil
}

// ChooseGID goes by what an entry holds, since its index moves with every address
// that comes and goes. On RoCE it takes version 2 and the wanted address or, if
// that is the zero value, the first of IPv4, routable IPv6 and link-local IPv4.
func ChooseGID(sysfs string, nic NIC, want netip.Addr) (GID, error) {
	if nic.LinkLayer == InfiniBand {
		return GIDAt(sysfs, nic, 0)
	}
	fits := []func(netip.Addr) bool{func(a netip.Addr) bool { return a == want }}
	if !want.IsValid() {
		fits = []func(netip.Addr) bool{
			func(a netip.Addr) bool { return a.Is4() && !a.IsLinkLocalUnicast() }, netip.Addr.IsGlobalUnicast, netip.Addr.Is4,
		}
	}
	gids := eachGID(sysfs, nic)
	for _, fit := range fits {
		for gid := range gids {
			if gid.Routed() && fit(gid.Addr) {
				return gid, nil
			}
		}
	}
	if want.IsValid() {
		return GID{}, fmt.Errorf("%s has no RoCE v2 GID for %s; check the addresses of %s", nic.ID(), want, cmp.Or(nic.Netdev, "its netdev"))
	}
	return GID{}, fmt.Errorf("%s has no RoCE v2 GID with an IP address; give %s one", nic.ID(), cmp.Or(nic.Netdev, "its netdev"))
}
