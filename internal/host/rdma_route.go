package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrNoRoute is in the error for an address that a port has no way to.
var ErrNoRoute = errors.New("no route")

// CheckRoute looks up a route in the kernel's tables, and sends nothing. Without a route, RDMA assumes
// that the address is on the link, and reports only a timeout. If the lookup itself fails, the check
// passes. It runs for each queue pair while connecting is timed, so it lists interfaces only when there is
// no route.
func CheckRoute(netdev string, from, to netip.Addr) error {
	unreachable := from.Is4() != to.Is4()
	if !unreachable {
		err := lookUpRoute(netdev, from, to)
		unreachable = (errors.Is(err, unix.EHOSTUNREACH) || errors.Is(err, unix.ENETUNREACH)) && !slices.Contains(localAddresses(), to)
	}
	if unreachable {
		return fmt.Errorf("%w to %s from %s (%s); check the addresses and `ip route`", ErrNoRoute, to, netdev, from)
	}
	return nil
}

// localAddresses are those of this network namespace.
func localAddresses() (addresses []netip.Addr) {
	own, _ := net.InterfaceAddrs()
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// lookUpRoute is `ip route get fibmatch TO from FROM oif DEVICE`.
func lookUpRoute(netdev string, from, to netip.Addr) error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	device, err := unix.NewIfreq(netdev)
	if err != nil {
		return err
	}
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, device); err != nil {
		return err
	}

	family, length := uint8(unix.AF_INET6), uint8(to.BitLen())
	if to.Is4() {
		family = unix.AF_INET
	}
	var request []byte
	add := func(parts ...any) {
		for _, part := range parts {
			request, _ = binary.Append(request, binary.NativeEndian, part) // all have a fixed size
		}
	}
	attribute := func(kind uint16, size int) unix.RtAttr {
		return unix.RtAttr{Len: uint16(unix.SizeofRtAttr + size), Type: kind}
	}
	add(unix.NlMsghdr{Type: unix.RTM_GETROUTE, Flags: unix.NLM_F_REQUEST},
		unix.RtMsg{Family: family, Dst_len: length, Src_len: length, Flags: unix.RTM_F_FIB_MATCH},
		attribute(unix.RTA_DST, int(length/8)), to.AsSlice(),
		attribute(unix.RTA_SRC, int(length/8)), from.AsSlice(),
		attribute(unix.RTA_OIF, 4), device.Uint32())
	binary.NativeEndian.PutUint32(request, uint32(len(request)))

	if _, err := unix.Write(socket, request); err != nil {
		return err
	}
	reply := make([]byte, 4096) // there as soon as the write returns
	if _, err := unix.Read(socket, reply); err != nil {
		return err
	}
	if binary.NativeEndian.Uint16(reply[4:]) == unix.NLMSG_ERROR {
		return syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN:])))
	}
	return nil
}
