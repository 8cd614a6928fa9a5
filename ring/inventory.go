// Package ring works out a switchless RoCE ring from its nodes' addresses: the
// order of the cables, the path between any two nodes, and the peer maps that
// b12x's RoCEnante reads. It is pure logic, and touches no network.
//
// A node has two ports, and may see each in two PCIe domains. Two ports in one
// subnet and one domain are a link, and a cable has a link in each domain.
package ring

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// MaxHosts is the largest ring that is planned.
const MaxHosts = 64

var errTooManyHosts = fmt.Errorf("there are more than the limit of %d hosts", MaxHosts)

// An Inventory lists the nodes in rank order. As JSON it is an object with a
// key for each host.
type Inventory []Node

// A Node is a host and its ports.
type Node struct {
	Host  string
	Ports []Port
}

// A Port is one network device. What is unknown is left empty.
type Port struct {
	Netdev string `json:"netdev,omitempty"`
	IPv4   string `json:"ipv4,omitempty"` // ADDRESS/PREFIX
	Device string `json:"rdma_device,omitempty"`
	PCI    string `json:"pci_address,omitempty"`
	// GIDIndex is that of the address's RoCE v2 GID. Linux keeps index 0 for the MAC's.
	GIDIndex int     `json:"gid_index,omitempty"`
	MTU      int     `json:"mtu,omitempty"`
	Rate     float64 `json:"rate_gbit_per_s,omitempty"`
	State    string  `json:"state,omitempty"`
}

// Down reports whether the port is known to carry nothing.
func (p Port) Down() bool {
	return p.State != "" && !strings.EqualFold(p.State, "active") && !strings.EqualFold(p.State, "up")
}

// Reorder returns the named hosts, in that order.
func (inv Inventory) Reorder(hosts []string) (ordered Inventory, err error) {
	for i, host := range hosts {
		at := slices.IndexFunc(inv, func(n Node) bool { return n.Host == host })
		if at < 0 {
			return nil, fmt.Errorf("the inventory has no host %q", host)
		}
		if slices.Contains(hosts[:i], host) {
			return nil, fmt.Errorf("%q is named twice", host)
		}
		ordered = append(ordered, inv[at])
	}
	return ordered, nil
}

// MarshalJSON keeps the hosts in order, which a map would not.
func (inv Inventory) MarshalJSON() ([]byte, error) {
	var entries [][]byte
	for _, node := range inv {
		ports := map[string]Port{}
		for _, port := range node.Ports {
			netdev := port.Netdev
			port.Netdev = ""
			ports[netdev] = port
		}
		entry, err := json.Marshal(map[string]any{node.Host: map[string]any{"ports": ports}})
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry[1:len(entry)-1])
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(entries, []byte(","))), nil
}

// UnmarshalJSON keeps the hosts in order, and passes over keys that it does not know.
func (inv *Inventory) UnmarshalJSON(data []byte) error {
	*inv = nil
	return eachKey(data, "host", func(host string, value []byte) error {
		if len(*inv) == MaxHosts {
			return errTooManyHosts
		}
		var entry struct{ Ports json.RawMessage }
		if json.Unmarshal(value, &entry) != nil || entry.Ports == nil {
			return fmt.Errorf(`host %q has no "ports"; an inventory is {HOST: {"ports": {NETDEV: {"ipv4": "ADDRESS/PREFIX"}}}}`, host)
		}
		node := Node{Host: host}
		err := eachKey(entry.Ports, "port", func(netdev string, value []byte) error {
			port, err := readPort(netdev, value)
			node.Ports = append(node.Ports, port)
			return err
		})
		if err != nil {
			return fmt.Errorf("host %q: %w", host, err)
		}
		*inv = append(*inv, node)
		return nil
	})
}

func readPort(netdev string, value []byte) (port Port, err error) {
	err = json.Unmarshal(value, &port)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mistyped.Field == "" {
			return port, fmt.Errorf(`port %q must be an object such as {"ipv4": "10.0.0.1/24"}`, netdev)
		}
		return port, fmt.Errorf("port %q: %q cannot be a JSON %s", netdev, mistyped.Field, mistyped.Value)
	}
	port.Netdev = netdev
	for _, text := range []*string{&port.IPv4, &port.Device, &port.PCI, &port.State} {
		*text = strings.TrimSpace(*text)
		if strings.ContainsFunc(*text, unicode.IsControl) {
			return port, fmt.Errorf("port %q: %.40q has a control character", netdev, *text)
		}
	}
	return port, err
}

// eachKey walks an object in the order of its text.
func eachKey(object []byte, noun string, visit func(key string, value []byte) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return fmt.Errorf("expected an object with a key for each %s", noun)
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key := strings.TrimSpace(fmt.Sprint(token))
		if key == "" || strings.ContainsFunc(key, unicode.IsControl) {
			return fmt.Errorf("%q is not a valid %s name", key, noun)
		}
		if seen[key] {
			return fmt.Errorf("%s %q appears twice", noun, key)
		}
		seen[key] = true
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}
