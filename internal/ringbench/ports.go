package ringbench

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/host"
	"epbench/internal/transport"
	"epbench/ring"
)

// watchPorts reads the counters of the rank's ports, and returns a function that
// notes how far they have moved.
func (m *meter) watchPorts() (finish func()) {
	each := func(visit func(ring.End, host.NIC)) {
		nics, _ := host.NICs(m.Sysfs) // a port that cannot be read counts as down
		for _, port := range m.ports(m.rank) {
			var nic host.NIC
			if at := slices.IndexFunc(nics, func(n host.NIC) bool { return n.ID() == port.Device }); at >= 0 {
				nic = nics[at]
			}
			visit(port, nic)
		}
	}
	before := map[int]host.Counters{}
	each(func(port ring.End, nic host.NIC) { before[port.HCA()] = host.ReadCounters(m.Sysfs, nic) })
	return func() {
		each(func(port ring.End, nic host.NIC) {
			m.outcome.Ports[port.HCA()] = Port{Moved: host.ReadCounters(m.Sysfs, nic).Since(before[port.HCA()]), Down: !nic.Active()}
		})
	}
}

// beaconWait is how long a rank listens once all beacons have been sent.
const beaconWait = 200 * time.Millisecond

// A listener says where a rank awaits beacons, and what they must start with.
type listener struct {
	Port  int
	Token string
	// Needed says that one of its links has a carrier, and yet is silent.
	Needed bool
}

// traceCables finds out where the cables of silent links really lead, which
// addresses cannot tell: each of their ports broadcasts a datagram, and the port
// that hears it is its other end. It is only evidence, so a host that filters
// broadcasts, or allows no socket, is no error.
func (m *meter) traceCables() error {
	var suspects []ring.End
	for _, e := range m.ends {
		if m.lanes[e.lane].Hops() == 1 && e.queue == nil && !m.outcome.Ports[e.near.HCA()].Down {
			suspects = append(suspects, e.near)
		}
	}
	mine := listener{Token: rand.Text(), Needed: suspects != nil}
	var socket *net.UDPConn
	if mine.Needed {
		if socket = listen(); socket != nil {
			defer socket.Close()
			mine.Port = socket.LocalAddr().(*net.UDPAddr).Port
		}
	}
	listeners, err := transport.AllgatherJSON(m.group, mine)
	if err != nil || !slices.ContainsFunc(listeners, func(l listener) bool { return l.Needed }) {
		return err
	}
	byIndex := map[int]ring.End{}
	for _, port := range suspects {
		if netdev, err := net.InterfaceByName(port.Netdev); err == nil && socket != nil {
			byIndex[netdev.Index] = port
			m.broadcast(socket, port, netdev.Index, listeners)
		}
	}
	if _, err := m.group.Allgather(nil); err != nil || socket == nil {
		return err
	}
	m.hear(socket, mine.Token, byIndex)
	return nil
}

// listen returns a socket that says on which netdev each datagram arrived, or nil.
func listen() *net.UDPConn {
	socket, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return nil
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_PKTINFO, 1) })
	}
	return socket
}

func (m *meter) broadcast(socket *net.UDPConn, port ring.End, netdev int, listeners []listener) {
	_ = socket.SetWriteDeadline(time.Now().Add(beaconWait))
	leaveBy := unix.PktInfo4(&unix.Inet4Pktinfo{Ifindex: int32(netdev)})
	for rank, l := range listeners {
		if rank != m.rank && l.Port != 0 {
			beacon := append([]byte(l.Token), byte(m.rank), byte(port.HCA())) // ring.MaxHosts fits
			_, _, _ = socket.WriteMsgUDP(beacon, leaveBy, &net.UDPAddr{IP: net.IPv4bcast, Port: l.Port})
		}
	}
}

func (m *meter) hear(socket *net.UDPConn, token string, byIndex map[int]ring.End) {
	_ = socket.SetReadDeadline(time.Now().Add(min(beaconWait, m.Timeout/4)))
	datagram, control := make([]byte, 64), make([]byte, 64)
	for {
		n, controls, _, _, err := socket.ReadMsgUDP(datagram, control)
		if err != nil {
			return
		}
		from, ours := bytes.CutPrefix(datagram[:n], []byte(token))
		_, info, _, err := unix.ParseOneSocketControlMessage(control[:max(controls, unix.SizeofCmsghdr)])
		if !ours || len(from) != 2 || controls == 0 || err != nil {
			continue
		}
		// Both domains of a plug hear it.
		if port, suspect := byIndex[int(binary.NativeEndian.Uint32(info))]; suspect && port.Domain == int(from[1])/2 {
			seen := m.outcome.Ports[port.HCA()]
			seen.Hears = &Plug{int(from[0]), int(from[1])}
			m.outcome.Ports[port.HCA()] = seen
		}
	}
}
