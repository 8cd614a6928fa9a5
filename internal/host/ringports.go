package host

import (
	"net"
	"net/netip"

	"epbench/ring"
)

// RingPorts returns the node's RoCE ports, as a ring's inventory lists them.
func RingPorts(sysfs string) (ports []ring.Port, err error) {
	nics, err := NICs(sysfs)
	for _, nic := range nics {
		if nic.LinkLayer != Ethernet || nic.Netdev == "" {
			continue
		}
		port := ring.Port{Netdev: nic.Netdev, Device: nic.ID(), PCI: nic.PCI, Rate: nic.Rate, State: nic.State}
		port.MTU = int(number(sysfsText(sysfs, "class", "net", nic.Netdev, "mtu")))
		port.IPv4, port.GIDIndex = chooseAddress(sysfs, nic)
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

// chooseAddress takes the netdev's first address that has a GID. Only the
// netdev knows the prefix, and a container may not see it.
func chooseAddress(sysfs string, nic NIC) (ipv4 string, gidIndex int) {
	own := addressesOf(nic.Netdev)
	for _, prefix := range own {
		if gid, err := ChooseGID(sysfs, nic, prefix.Addr()); err == nil {
			return prefix.String(), gid.Index
		}
	}
	if own != nil {
		return own[0].String(), 0
	}
	if gid, err := ChooseGID(sysfs, nic, netip.Addr{}); err == nil && gid.Addr.Is4() {
		return gid.Addr.String(), gid.Index
	}
	return "", 0
}
