package tcp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// listen takes the first of the ports that is free.
func listen(m Meeting) (*net.TCPListener, error) {
	for _, port := range m.Ports {
		listener, err := net.Listen("tcp", hostPort(listenHost(m.Host), port))
		if err == nil {
			return listener.(*net.TCPListener), nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("task 0 cannot listen: %w; check --master-addr and MASTER_PORT", err)
		}
	}
	if len(m.Ports) == 1 {
		return nil, fmt.Errorf("task 0 cannot listen: port %d is in use, perhaps by another job; set MASTER_PORT to a free port on every node", m.Ports[0])
	}
	return nil, fmt.Errorf("task 0 cannot listen: ports %v are all in use; run again to draw others", m.Ports)
}

// listenHost does not resolve a name, since Debian maps a node's own to
// 127.0.1.1, where no other node would find it.
func listenHost(host string) string {
	if strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") {
		return loopback
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsLoopback() {
		return host
	}
	return ""
}
