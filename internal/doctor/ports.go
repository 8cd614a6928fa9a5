package doctor

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"epbench/internal/host"
	"epbench/internal/verbs"
	"epbench/ring"
)

func (s *survey) readNICs(options probeOptions) {
	nics, err := host.NICs(options.Sysfs)
	switch {
	case err != nil:
		s.addf(Warning, "rdma", "%v", err)
	case len(nics) == 0:
		s.addf(Info, "rdma", "there is no RDMA device, so traffic between nodes goes over TCP; if the node has a NIC, load its RDMA driver, such as mlx5_ib")
	}
	s.Env = ring.ReadEnv(os.Getenv)
	s.Ports, _ = host.RingPorts(options.Sysfs) // fails only as NICs does
	for _, port := range nics {
		nic := NIC{NIC: port, Counters: nonzeroFaultCounters(host.ReadCounters(options.Sysfs, port))}
		nic.Firmware, nic.Board = host.Firmware(options.Sysfs, port)
		if at := slices.IndexFunc(s.Ports, func(p ring.Port) bool { return p.Device == port.ID() }); at >= 0 {
			nic.MTU = s.Ports[at].MTU
		}
		s.NICs = append(s.NICs, nic)
	}
	s.readGIDs(options.Sysfs)
}

func nonzeroFaultCounters(all host.Counters) host.Counters {
	kept := all.Errors()
	maps.Copy(kept, all.Congestion())
	maps.DeleteFunc(kept, func(_ string, count uint64) bool { return count == 0 })
	return kept
}

// chosen returns the devices that the environment lets libraries use.
func (s *survey) chosen() []string {
	var present []string
	for _, nic := range s.NICs {
		present = append(present, nic.Name)
	}
	chosen := s.Env.Devices(present)
	for _, name := range chosen {
		if !slices.Contains(present, name) {
			s.addf(Warning, "rdma", "B12X_ROCE_HCA or NCCL_IB_HCA names %.40q, and the node has no such device; correct the list", name)
		}
	}
	return chosen
}

func (s *survey) readGIDs(sysfs string) {
	pin, pinned, err := s.Env.GID()
	if err != nil {
		s.addf(Error, "gid", "%v", err)
	}
	chosen := s.chosen()
	addressed := slices.ContainsFunc(s.activeNICs(), func(nic NIC) bool {
		_, err := host.ChooseGID(sysfs, nic.NIC, netip.Addr{})
		return err == nil && slices.Contains(chosen, nic.Name)
	})
	for i, nic := range s.NICs {
		if !nic.Active() || nic.LinkLayer != host.Ethernet && nic.LinkLayer != host.InfiniBand {
			continue
		}
		gid, err := host.ChooseGID(sysfs, nic.NIC, netip.Addr{})
		if err == nil {
			s.NICs[i].GID = &GID{gid.Index, gid.Addr.String()}
		}
		switch {
		case nic.LinkLayer != host.Ethernet || !s.meantForRoCE(nic) || !slices.Contains(chosen, nic.Name):
		case err != nil && !addressed && hasLinkLocalGID(sysfs, nic):
			s.addf(Warning, "gid", "%s has only a link-local GID, which no router forwards; unless all nodes share one Ethernet segment, give %s an IP address",
				nic.ID(), cmp.Or(nic.Netdev, "its netdev"))
		case err != nil:
			s.addf(Warning, "gid", "a port is up but cannot be used: %v", err)
		case pinned && pin != gid.Index:
			s.checkPin(sysfs, nic, pin, gid)
		}
	}
}

func hasLinkLocalGID(sysfs string, nic NIC) bool {
	_, found := host.LinkLocalGID(sysfs, nic.NIC)
	return found
}

// checkPin checks the entry at a pinned GID index. Any RoCE v2 address will do, such as a VLAN's.
func (s *survey) checkPin(sysfs string, nic NIC, pin int, right host.GID) {
	severity, holds := Error, ""
	switch gid, err := host.GIDAt(sysfs, nic.NIC, pin); {
	case err != nil:
		holds = "nothing"
	case !gid.Routed():
		holds = "a RoCE v1 GID"
	case gid.Addr.IsLinkLocalUnicast():
		holds = "a link-local address"
	case gid.Addr.Is4() != right.Addr.Is4():
		severity, holds = Warning, "an IPv6 address"
	default:
		return
	}
	s.addf(severity, "gid", "GID index %d is pinned, but at that index %s has %s; its RoCE v2 address is at %d, and indices can change, so unset B12X_ROCE_GID_INDEX and NCCL_IB_GID_INDEX",
		pin, nic.ID(), holds, right.Index)
}

// openPorts checks what sysfs cannot show: that each device has a verbs provider, and that this process
// may open it. It is skipped for another sysfs tree, whose devices are not this machine's.
func (s *survey) openPorts(options probeOptions) {
	if filepath.Clean(options.Sysfs) != "/sys" {
		return
	}
	for i, nic := range s.NICs {
		if nic.GID == nil {
			continue
		}
		port, err := verbs.Open(options.Sysfs, nic.ID(), verbs.GIDChoice{})
		if err == nil {
			s.NICs[i].RDMAMTU = port.MTU
			err = port.Close()
		}
		if err != nil {
			s.addf(Warning, "verbs", "%v", err)
		}
	}
}
