package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"epbench/internal/host"
	"epbench/internal/lists"
	"epbench/internal/quantile"
)

// checkLinks compares each port with the ports of the same name on other nodes. A port that is down or
// slow on all nodes was probably set up that way.
func (c cluster) checkLinks() {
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
			s.addf(Error, "link", "the node has %d of the %d active RDMA ports that others have; check its cables, and look for a missing NIC with lspci", active, usual)
		}
		for _, nic := range s.NICs {
			switch sameNamed := rates[nic.ID()]; {
			case nic.State == "":
			case nic.State == host.Inaccessible:
				s.addf(Info, "link", "this process may not open %s, so it is left out; to use it in a container, pass in its device file from /dev/infiniband", nic.ID())
			case !nic.Active():
				s.checkDownPort(nic, len(c) == 1 || active == 0 || active < usual && len(sameNamed) > 0)
			case len(sameNamed) > 1:
				s.checkRate(nic, usualRates[nic.ID()], "on other nodes")
			default:
				s.checkRate(nic, s.usualRate(nic), "on the node's other ports of that model")
			}
		}
		s.checkMTUs()
	}
}

func (s *survey) checkDownPort(nic NIC, missed bool) {
	switch {
	case nic.State == "INIT" || nic.State == "ARMED":
		s.addf(Warning, "link", "%s is %s: its link is up, but no subnet manager has configured it; check that one is running", nic.ID(), nic.State)
	case missed:
		s.addf(Warning, "link", "%s is %s; if it should carry traffic, check its cable and the port at the other end", nic.ID(), nic.State)
	default:
		s.addf(Info, "link", "%s is %s, and seems to be spare; if it should be up, check its cable", nic.ID(), nic.State)
	}
}

func (s *survey) usualRate(nic NIC) float64 {
	var rates []float64
	for _, other := range s.activeNICs() {
		if other.Board == nic.Board && other.Driver == nic.Driver && other.LinkLayer == nic.LinkLayer {
			rates = append(rates, other.Rate)
		}
	}
	return quantile.UpperMedian(rates)
}

func (s *survey) checkRate(nic NIC, usual float64, where string) {
	if nic.Rate > 0 && nic.Rate < usual {
		s.addf(Warning, "rate", "%s runs at %g Gb/s, against %g %s; reseat or replace its cable, and check the speed set at the other end", nic.ID(), nic.Rate, usual, where)
	}
}

// jumbo is the least netdev MTU that holds RoCE's largest payload, 4096 bytes, with its headers.
const jumbo = 4200

func (s *survey) checkMTUs() {
	var small []string
	for _, nic := range lists.Filter(s.NICs, NIC.carriesRoCE) {
		if nic.MTU > 0 && nic.MTU < jumbo && s.meantForRoCE(nic) {
			small = append(small, fmt.Sprintf("%s (%d)", nic.Netdev, nic.MTU))
		}
	}
	if small != nil {
		s.addf(Info, "mtu", "the MTU of %s keeps RoCE's packets small; for full bandwidth set 9000 at both ends, and on any switch", strings.Join(small, ", "))
	}
}

// meantForRoCE is false for an Ethernet port beside a fabric of another kind, since that
// is for management unless the site lists it. A few InfiniBand ports, as for storage or
// for managing NVSwitches, do not make such a fabric.
func (s *survey) meantForRoCE(nic NIC) bool {
	var ports []host.NIC
	for _, other := range s.NICs {
		ports = append(ports, other.NIC)
	}
	fabric := host.Fabric(ports)
	listed := s.Env.HCAs != "" && slices.Contains(s.Env.Devices([]string{nic.Name}), nic.Name)
	return listed || len(fabric) > 0 && fabric[0].LinkLayer == host.Ethernet
}

func (s *survey) hasOnlyRoCE() bool {
	return !slices.ContainsFunc(s.activeNICs(), func(n NIC) bool { return n.LinkLayer != host.Ethernet })
}

// checkAddresses finds RoCE addresses that several nodes have, as after cloning a configuration.
func (c cluster) checkAddresses() {
	owners := map[string]cluster{}
	for _, s := range c {
		for _, nic := range lists.Filter(s.NICs, NIC.carriesRoCE) {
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
				s.addf(Error, "address", "the RoCE address %s is duplicated on %s; give each node its own", address, hosts)
			}
		}
	}
}
