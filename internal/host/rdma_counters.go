package host

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Counters are a port's, by the kernel's names. Which exist depends on the NIC.
type Counters map[string]uint64

// Two kinds of port need their netdev's byte counters. Soft-RoCE has none of its own, so it uses those.
// InfiniBand's include IP traffic, so those are subtracted.
const (
	netdevSent, netdevReceived = "netdev_tx_bytes", "netdev_rx_bytes"
	ipoibSent, ipoibReceived   = "ipoib_tx_bytes", "ipoib_rx_bytes"
)

// ReadCounters returns all that a port has, and its netdev's carrier_changes.
func ReadCounters(sysfs string, nic NIC) Counters {
	c := Counters{}
	read := func(name string, path ...string) {
		if value, err := strconv.ParseUint(sysfsText(path...), 10, 64); err == nil {
			c[name] = value
		}
	}
	for _, kind := range []string{"counters", "hw_counters"} {
		folder := filepath.Join(nic.folder(sysfs), kind)
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			read(entry.Name(), folder, entry.Name())
		}
	}
	delete(c, "lifespan") // a setting
	if nic.Netdev != "" {
		netdev := filepath.Join(sysfs, "class", "net", nic.Netdev)
		read("carrier_changes", netdev, "carrier_changes")
		if _, soft := c["sent_pkts"]; soft && !c.CountsBytes() {
			read(netdevSent, netdev, "statistics", "tx_bytes")
			read(netdevReceived, netdev, "statistics", "rx_bytes")
		} else if nic.LinkLayer == InfiniBand {
			read(ipoibSent, netdev, "statistics", "tx_bytes")
			read(ipoibReceived, netdev, "statistics", "rx_bytes")
		}
	}
	return c
}

// Since returns the increase of each counter that changed. A counter that fell has wrapped at 32 bits if
// it was in the top half of that range, and otherwise was reset.
func (c Counters) Since(before Counters) Counters {
	moved := Counters{}
	for name, now := range c {
		switch then, known := before[name]; {
		case !known || now == then:
		case now > then:
			moved[name] = now - then
		case then > math.MaxInt32 && then <= math.MaxUint32:
			moved[name] = now + 1<<32 - then
		case now > 0:
			moved[name] = now
		}
	}
	// Without RDMA packets, whatever soft-RoCE's netdev carried was something else.
	if moved["sent_pkts"] == 0 {
		delete(moved, netdevSent)
	}
	if moved["rcvd_pkts"] == 0 {
		delete(moved, netdevReceived)
	}
	return moved
}

// bytes reads InfiniBand's counter of 4-byte words, or else the first of the others.
func (c Counters) bytes(words string, others ...string) (bytes uint64, counted bool) {
	if n, counted := c[words]; counted {
		return 4 * n, true
	}
	for _, name := range others {
		if n, counted := c[name]; counted {
			return n, true
		}
	}
	return 0, false
}

func (c Counters) sent() (uint64, bool) { return c.bytes("port_xmit_data", "tx_bytes", netdevSent) }

// CountsBytes says whether a reading has counters of bytes at all.
func (c Counters) CountsBytes() bool {
	_, counted := c.sent()
	return counted
}

// SentBytes are those of RDMA, with its headers and acknowledgements.
func (c Counters) SentBytes() uint64 {
	bytes, _ := c.sent()
	return bytes - min(bytes, c[ipoibSent])
}

// ReceivedBytes count as SentBytes do.
func (c Counters) ReceivedBytes() uint64 {
	bytes, _ := c.bytes("port_rcv_data", "rx_bytes", netdevReceived)
	return bytes - min(bytes, c[ipoibReceived])
}

// EFA's protocol retransmits and changes its path in normal use, to get round busy links.
var efaRetransmissions = []string{"retrans_bytes", "retrans_pkts", "retrans_timeout_events"}

// Errors are the counters of loss, damage, retries and links that dropped.
func (c Counters) Errors() Counters {
	kept := c.named("_err", "discard", "drop", "out_of_", "duplicate", "retrans", "retry", "timeout", "nak",
		"link_downed", "carrier_changes")
	for _, name := range efaRetransmissions {
		delete(kept, name)
	}
	return kept
}

// Congestion are the counters of senders being held back.
func (c Counters) Congestion() Counters {
	return c.named(append([]string{"cnp", "ecn", "xmit_wait", "slow_restart"}, efaRetransmissions...)...)
}

func (c Counters) named(parts ...string) Counters {
	kept := maps.Clone(c)
	maps.DeleteFunc(kept, func(name string, _ uint64) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToLower(name), part) })
	})
	return kept
}
