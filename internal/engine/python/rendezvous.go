package python

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"epbench/internal/transport"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// shareStore has the first of the running ranks serve a TCPStore, and the others join it.
// All of them call it together. Host names are not used, since they often do not resolve.
func (e *Engine) shareStore() error {
	group := e.env.Group
	own, err := localAddresses()
	if err != nil {
		return err
	}
	all, err := transport.AllgatherJSON(group, &own)
	if err != nil {
		return err
	}
	server := slices.IndexFunc(all, func(a *[]netip.Addr) bool { return a != nil })
	way := route{To: loopback, From: loopback}
	if slices.ContainsFunc(all, func(a *[]netip.Addr) bool { return a != nil && !slices.Equal(*a, own) }) {
		if way, err = findRoute(group, server, *all[server], e.child.timeout/8); err != nil {
			return err
		}
	}
	arguments := args{"address": way.To, "interface": interfaceOf(way.From)}
	var port int
	if group.Rank() == server {
		if err := e.child.do(call{method: "serve_store", args: arguments, result: &port}); err != nil {
			return err
		}
	}
	ports, err := transport.AllgatherJSON(group, &port)
	if err != nil || group.Rank() == server {
		return err
	}
	arguments["port"] = ports[server]
	return e.child.do(call{method: "use_store", args: arguments})
}

// A route is the server's address, and the address from which this rank reaches it.
type route struct{ To, From netip.Addr }

// findRoute chooses the first of the server's addresses that all ranks can connect to.
func findRoute(group transport.Group, server int, candidates []netip.Addr, timeout time.Duration) (route, error) {
	var port int
	if group.Rank() == server {
		listener, err := net.ListenTCP("tcp", nil)
		if err != nil {
			return route{}, fmt.Errorf("listen for the other ranks: %w", err)
		}
		defer listener.Close()
		go acceptAndClose(listener)
		port = listener.Addr().(*net.TCPAddr).Port
	}
	ports, err := transport.AllgatherJSON(group, &port)
	if err != nil {
		return route{}, err
	}
	if ports[server] == nil {
		return route{}, fmt.Errorf("rank %d was lost during the rendezvous", server)
	}
	// Each entry is the local end of a connection, and stays invalid where none could be made.
	from := make([]netip.Addr, len(candidates))
	var dials sync.WaitGroup
	for i, address := range candidates {
		dials.Go(func() {
			target := netip.AddrPortFrom(address, uint16(*ports[server]))
			if conn, err := net.DialTimeout("tcp", target.String(), min(timeout, 2*time.Second)); err == nil {
				from[i] = conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
				_ = conn.Close()
			}
		})
	}
	dials.Wait()
	all, err := transport.AllgatherJSON(group, &from)
	if err != nil {
		return route{}, err
	}
	for i, address := range candidates {
		if !slices.ContainsFunc(all, func(from *[]netip.Addr) bool { return from != nil && !(*from)[i].IsValid() }) {
			return route{To: address, From: from[i]}, nil
		}
	}
	return route{}, fmt.Errorf("torch needs an address of rank %d that all ranks can reach by TCP, but none of %v works", server, candidates)
}

func acceptAndClose(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_ = conn.Close()
	}
}

// localAddresses lists those that another node could reach, with IPv4 first.
func localAddresses() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this node's addresses: %w", err)
	}
	addresses := []netip.Addr{}
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			addresses = append(addresses, prefix.Addr())
		}
	}
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return addresses, nil
}

func interfaceOf(address netip.Addr) string {
	interfaces, _ := net.Interfaces() // the addresses have just been listed in the same way
	for _, i := range interfaces {
		found, _ := i.Addrs()
		for _, a := range found {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr() == address {
				return i.Name
			}
		}
	}
	return "lo"
}
