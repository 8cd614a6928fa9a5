package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"epbench/internal/host"
	"epbench/internal/quantile"
)

// judgeLinks holds each port to its namesakes on other nodes, since a port that
// is down or slow on all of them was most likely built that way.
func (c cluster) judgeLinks() {
	rates := map[string][]float64{} // of the active ports, by name
	var counts []int
	for _, s := range c {
		counts = append(counts, len(s.activeNICs()))
		for _, nic := range s.activeNICs() {
			rates[nic.ID()] = append(rates[nic.ID()], nic.Rate)
		}
	}
	// Where there is no majority, the better value counts as the usual one.
	usualRates := map[string]float64{}
	for name, all := range rates {
		usualRates[name] = quantile.UpperMedian(all)
	}
	usual := quantile.UpperMedian(counts)
	for _, s := range c {
		active := len(s.activeNICs())
		if active < usual {
			s.find(Error, "link", "the node has %d of the %d active RDMA ports that others have; check its cables, and with lspci that no NIC is missing", active, usual)
		}
		for _, nic := range s.NICs {
			switch sameNamed := rates[nic.ID()]; {
			case nic.State == "":
			case nic.State == host.Inaccessible:
				s.find(Info, "link", "this process may not open %s, so it is left out; in a container, pass in its file in /dev/infiniband to use it", nic.ID())
			case !nic.Active():
				s.judgeDownPort(nic, len(c) == 1 || active == 0 || active < usual && len(sameNamed) > 0)
			case len(sameNamed) > 1:
				s.judgeRate(nic, usualRates[nic.ID()], "on other nodes")
			default:
				s.judgeRate(nic, s.usualRate(nic), "on the node's like ports")
			}
		}
		s.judgeMTUs()
	}
}

func (s *site) judgeDownPort(nic NIC, missed bool) {
	switch {
	case nic.State == "INIT" || nic.State == "ARMED":
		s.find(Warning, "link", "%s is %s: it has a link, and no subnet manager has taken it up; check that one runs", nic.ID(), nic.State)
	case missed:
		s.find(Warning, "link", "%s is %s; if it should carry traffic, check its cable and the port at the other end", nic.ID(), nic.State)
	default:
		s.find(Info, "link", "%s is %s, and seems to be spare; if it is not, check its cable", nic.ID(), nic.State)
	}
}

func (s *site) usualRate(nic NIC) float64 {
	var rates []float64
	for _, other := range s.activeNICs() {
		if other.Board == nic.Board && other.Driver == nic.Driver && other.LinkLayer == nic.LinkLayer {
			rates = append(rates, other.Rate)
		}
	}
	return quantile.UpperMedian(rates)
}

func (s *site) judgeRate(nic NIC, usual float64, where string) {
	if nic.Rate > 0 && nic.Rate < usual {
		s.find(Warning, "rate", "%s runs at %g Gb/s, against %g %s; reseat or replace its cable, and check the speed set at the other end", nic.ID(), nic.Rate, usual, where)
	}
}

// jumbo is the least netdev MTU that holds RoCE's largest payload, 4096 bytes, with its headers.
const jumbo = 4200

func (s *site) judgeMTUs() {
	var small []string
	for _, nic := range filter(s.NICs, NIC.carriesRoCE) {
		if nic.MTU > 0 && nic.MTU < jumbo && s.meantForRoCE(nic) {
			small = append(small, fmt.Sprintf("%s (%d)", nic.Netdev, nic.MTU))
		}
	}
	if small != nil {
		s.find(Info, "mtu", "the MTU of %s keeps RoCE's packets small; for full bandwidth set 9000 at both ends, and on any switch", strings.Join(small, ", "))
	}
}

// meantForRoCE is false for an Ethernet port beside a fabric of another kind, since that
// is for management unless the site lists it. A few InfiniBand ports, as for storage or
// for managing NVSwitches, do not make such a fabric.
func (s *site) meantForRoCE(nic NIC) bool {
	var ports []host.NIC
	for _, other := range s.NICs {
		ports = append(ports, other.NIC)
	}
	fabric := host.Fabric(ports)
	listed := s.Env.HCAs != "" && slices.Contains(s.Env.Devices([]string{nic.Name}), nic.Name)
	return listed || len(fabric) > 0 && fabric[0].LinkLayer == host.Ethernet
}

func (s *site) hasOnlyRoCE() bool {
	return !slices.ContainsFunc(s.activeNICs(), func(n NIC) bool { return n.LinkLayer != host.Ethernet })
}

// judgeAddresses finds one that was copied from node to node.
func (c cluster) judgeAddresses() {
	owners := map[string]cluster{}
	for _, s := range c {
		for _, nic := range filter(s.NICs, NIC.carriesRoCE) {
			address := nic.GID.Address
			if parsed, _ := netip.ParseAddr(address); !parsed.IsLinkLocalUnicast() && !slices.Contains(owners[address], s) {
				owners[address] = append(owners[address], s)
			}
		}
	}
	for _, address := range slices.Sorted(maps.Keys(owners)) {
		if sharers := owners[address]; len(sharers) > 1 {
			hosts := sharers.names()
			for _, s := range sharers {
				s.find(Error, "address", "the RoCE address %s is on %s; give each its own", address, hosts)
			}
		}
	}
}
