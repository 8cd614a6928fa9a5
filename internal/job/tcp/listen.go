package tcp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// otherPortAdvice puts the flag first, since torchrun overwrites the variable.
const otherPortAdvice = "give every node a free port, with --master-addr=HOST:PORT or MASTER_PORT"

// listen takes the first of the ports that is free.
func listen(r Rendezvous) (*net.TCPListener, error) {
	host := listenHost(r.Host)
	if r.listenOnAll {
		host = ""
	}
	for _, port := range r.Ports {
		listener, err := net.Listen("tcp", hostPort(host, port))
		if err == nil {
			return listener.(*net.TCPListener), nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("task 0 cannot listen: %w; check --master-addr and MASTER_PORT", err)
		}
	}
	if len(r.Ports) == 1 {
		return nil, fmt.Errorf("task 0 cannot listen: port %d is in use, perhaps by another job; %s", r.Ports[0], otherPortAdvice)
	}
	return nil, fmt.Errorf("task 0 cannot listen: ports %v are all in use; pass a free one with --master-addr=HOST:PORT", r.Ports)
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
