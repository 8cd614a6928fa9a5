package host

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"epbench/ring"
)

// RingPorts returns the node's RoCE ports, as a ring's inventory lists them.
func RingPorts(sysfs string) (ports []ring.Port, err error) {
	nics, err := NICs(sysfs)
	for _, nic := range nics {
		if nic.LinkLayer != "Ethernet" || nic.Netdev == "" {
			continue
		}
		port := ring.Port{Netdev: nic.Netdev, Device: nic.ID(), PCI: nic.PCI, Rate: nic.Rate, State: nic.State}
		port.MTU = int(number(sysfsText(sysfs, "class", "net", nic.Netdev, "mtu")))
		port.IPv4, port.GIDIndex = chooseAddress(addressesOf(nic.Netdev), roceAddresses(sysfs, nic))
		ports = append(ports, port)
	}
	return ports, err
}

// addressesOf returns a netdev's IPv4 addresses, link-local ones last.
func addressesOf(netdev string) []netip.Prefix {
	device, err := net.InterfaceByName(netdev)
	if err != nil {
		return nil
	}
	var chosen, linkLocal []netip.Prefix
	addresses, _ := device.Addrs() // then the GIDs say what they can
	for _, address := range addresses {
		switch prefix, err := netip.ParsePrefix(address.String()); {
		case err != nil || !prefix.Addr().Is4():
		case prefix.Addr().IsLinkLocalUnicast():
			linkLocal = append(linkLocal, prefix)
		default:
			chosen = append(chosen, prefix)
		}
	}
	return append(chosen, linkLocal...)
}

type roceAddress struct {
	address netip.Addr
	index   int
}

// roceAddresses returns a port's IPv4 GIDs of type RoCE v2, by index. Indices
// move when addresses come and go.
func roceAddresses(sysfs string, nic NIC) (found []roceAddress) {
	folder := filepath.Join(rdmaClass(sysfs), nic.Name, "ports", strconv.Itoa(nic.Port))
	entries, _ := os.ReadDir(filepath.Join(folder, "gids"))
	for _, entry := range entries {
		index, errIndex := strconv.Atoi(entry.Name())
		gid, errGID := netip.ParseAddr(sysfsText(folder, "gids", entry.Name()))
		if errIndex == nil && errGID == nil && gid.Is4In6() && sysfsText(folder, "gid_attrs", "types", entry.Name()) == "RoCE v2" {
			found = append(found, roceAddress{gid.Unmap(), index})
		}
	}
	slices.SortFunc(found, func(a, b roceAddress) int { return a.index - b.index })
	return found
}

// chooseAddress takes the netdev's first address that has a GID. Only the
// netdev knows the prefix, and a container may not see it.
func chooseAddress(own []netip.Prefix, gids []roceAddress) (ipv4 string, gidIndex int) {
	for _, prefix := range own {
		if at := slices.IndexFunc(gids, func(g roceAddress) bool { return g.address == prefix.Addr() }); at >= 0 {
			return prefix.String(), gids[at].index
		}
	}
	switch {
	case len(own) > 0:
		return own[0].String(), 0
	case len(gids) > 0:
		return gids[0].address.String(), gids[0].index
	}
	return "", 0
}

// HasRoute says whether any routing table leads to an address through a gateway
// on a netdev. With none, RoCE would look for the address on that cable.
func HasRoute(netdev string, to netip.Addr) (bool, error) {
	device, err := net.InterfaceByName(netdev)
	if err != nil {
		return false, fmt.Errorf("look up %s: %w", netdev, err)
	}
	dump, err := syscall.NetlinkRIB(syscall.RTM_GETROUTE, syscall.AF_INET)
	if err != nil {
		return false, fmt.Errorf("list routes: %w", err)
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return false, fmt.Errorf("list routes: %w", err)
	}
	return slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool { return routeLeads(m, device.Index, to) }), nil
}

func routeLeads(route syscall.NetlinkMessage, device int, to netip.Addr) bool {
	if route.Header.Type != syscall.RTM_NEWROUTE {
		return false
	}
	attributes, _ := syscall.ParseNetlinkRouteAttr(&route)
	destination, onDevice, byGateway := netip.IPv4Unspecified(), false, false
	for _, a := range attributes {
		switch a.Attr.Type {
		case syscall.RTA_DST:
			destination, _ = netip.AddrFromSlice(a.Value)
		case syscall.RTA_OIF:
			onDevice = int(binary.NativeEndian.Uint32(a.Value)) == device
		case syscall.RTA_GATEWAY:
			byGateway = true
		case syscall.RTA_MULTIPATH: // one of its hops may do, and connecting will tell
			onDevice, byGateway = true, true
		}
	}
	prefixBits := int(route.Data[1])
	return onDevice && byGateway && netip.PrefixFrom(destination, prefixBits).Contains(to)
}
