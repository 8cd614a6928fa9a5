package host

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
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
		return gid, fmt.Errorf("%s has no GID at index %d; indices can change, so leave the index unset and epbench will find it", nic.ID(), index)
	}
	return gid, nil
}

// FLID is the LID by which InfiniBand's routers reach this GID's port from another subnet, or 0.
func (g GID) FLID() uint16 {
	bytes := g.Addr.As16()
	return binary.BigEndian.Uint16(bytes[4:])
}

// ChooseGID chooses by an entry's content, since indices change as addresses are added and removed. On
// RoCE it takes version 2 and the wanted address. If that is the zero value, it prefers IPv4, then
// routable IPv6, then link-local IPv4.
func ChooseGID(sysfs string, nic NIC, want netip.Addr) (GID, error) {
	if nic.LinkLayer == InfiniBand {
		if routable, inUse := readGID(sysfs, nic, 1); inUse && routable.FLID() != 0 {
			return routable, nil
		}
		return GIDAt(sysfs, nic, 0)
	}
	netdev := cmp.Or(nic.Netdev, "its netdev")
	if want.IsValid() {
		if gid, found := firstGID(sysfs, nic, func(a netip.Addr) bool { return a == want }); found {
			return gid, nil
		}
		return GID{}, fmt.Errorf("%s has no RoCE v2 GID for %s; check the addresses of %s", nic.ID(), want, netdev)
	}
	// Containers that share a device see each other's addresses in its table.
	own := localAddresses()
	var best GID
	bestRank := math.MaxInt
	for gid := range eachGID(sysfs, nic) {
		rank, usable := rankAddress(gid.Addr, own)
		if usable && gid.Routed() && rank < bestRank {
			best, bestRank = gid, rank
		}
		if bestRank == 0 {
			break
		}
	}
	if !best.Addr.IsValid() {
		return GID{}, fmt.Errorf("%s has no RoCE v2 GID with an IP address; give %s one", nic.ID(), netdev)
	}
	return best, nil
}

// rankAddress is 0 for the best. Any address of this network namespace beats any other.
func rankAddress(addr netip.Addr, own []netip.Addr) (rank int, usable bool) {
	switch {
	case addr.Is4() && !addr.IsLinkLocalUnicast():
		rank = 0
	case addr.IsGlobalUnicast():
		rank = 1
	case addr.Is4():
		rank = 2
	default:
		return 0, false
	}
	if !slices.Contains(own, addr) {
		rank += 3
	}
	return rank, true
}

// LinkLocalGID returns the RoCE v2 entry that a port has even with no address of its own.
// No router forwards its packets, so it is the last resort.
func LinkLocalGID(sysfs string, nic NIC) (gid GID, found bool) {
	return firstGID(sysfs, nic, netip.Addr.IsLinkLocalUnicast)
}

func firstGID(sysfs string, nic NIC, fits func(netip.Addr) bool) (gid GID, found bool) {
	for gid := range eachGID(sysfs, nic) {
		if gid.Routed() && fits(gid.Addr) {
			return gid, true
		}
	}
	return GID{}, false
}

// PKeys returns an InfiniBand port's table of partition keys, by index. An unused entry is 0 or 0x8000.
func PKeys(sysfs string, nic NIC) (keys []uint16) {
	for index := 0; ; index++ {
		key, err := strconv.ParseUint(sysfsText(nic.folder(sysfs), "pkeys", strconv.Itoa(index)), 0, 16)
		if err != nil {
			return keys
		}
		keys = append(keys, uint16(key))
	}
}
