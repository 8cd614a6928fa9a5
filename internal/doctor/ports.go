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

func (s *site) readNICs(b brief) {
	nics, err := host.NICs(b.Sysfs)
	switch {
	case err != nil:
		s.find(Warning, "rdma", "%v", err)
	case len(nics) == 0:
		s.find(Info, "rdma", "there is no RDMA device, so traffic between nodes goes over TCP; if the node has a NIC, load its RDMA driver, such as mlx5_ib")
	}
	s.Env = ring.ReadEnv(os.Getenv)
	s.Ports, _ = host.RingPorts(b.Sysfs) // fails only as NICs does
	for _, port := range nics {
		nic := NIC{NIC: port, Counters: troubles(host.ReadCounters(b.Sysfs, port))}
		nic.Firmware, nic.Board = host.Firmware(b.Sysfs, port)
		if at := slices.IndexFunc(s.Ports, func(p ring.Port) bool { return p.Device == port.ID() }); at >= 0 {
			nic.MTU = s.Ports[at].MTU
		}
		s.NICs = append(s.NICs, nic)
	}
	s.readGIDs(b.Sysfs)
}

func troubles(all host.Counters) host.Counters {
	kept := all.Errors()
	maps.Copy(kept, all.Congestion())
	maps.DeleteFunc(kept, func(_ string, count uint64) bool { return count == 0 })
	return kept
}

// chosen returns the devices that the environment lets libraries use.
func (s *site) chosen() []string {
	var present []string
	for _, nic := range s.NICs {
		present = append(present, nic.Name)
	}
	chosen := s.Env.Devices(present)
	for _, name := range chosen {
		if !slices.Contains(present, name) {
			s.find(Warning, "rdma", "B12X_ROCE_HCA or NCCL_IB_HCA names %.40q, and the node has no such device; correct the list", name)
		}
	}
	return chosen
}

func (s *site) readGIDs(sysfs string) {
	pin, pinned, err := s.Env.GID()
	if err != nil {
		s.find(Error, "gid", "%v", err)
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
			s.find(Warning, "gid", "%s has only a link-local GID, which no router forwards; unless all nodes share one Ethernet segment, give %s an IP address",
				nic.ID(), cmp.Or(nic.Netdev, "its netdev"))
		case err != nil:
			s.find(Warning, "gid", "a port is up and idle: %v", err)
		case pinned && pin != gid.Index:
			s.judgePin(sysfs, nic, pin, gid)
		}
	}
}

func hasLinkLocalGID(sysfs string, nic NIC) bool {
	_, found := host.LinkLocalGID(sysfs, nic.NIC)
	return found
}

// judgePin allows a second address, such as a VLAN's.
func (s *site) judgePin(sysfs string, nic NIC, pin int, right host.GID) {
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
	s.find(severity, "gid", "GID index %d is pinned, and there %s has %s; its RoCE v2 address is at %d, but indices move, so unset B12X_ROCE_GID_INDEX and NCCL_IB_GID_INDEX",
		pin, nic.ID(), holds, right.Index)
}

// openPorts shows what sysfs cannot: that there is a provider for each device,
// and leave to use it. The devices of another tree are not this machine's.
func (s *site) openPorts(b brief) {
	if filepath.Clean(b.Sysfs) != "/sys" {
		return
	}
	for i, nic := range s.NICs {
		if nic.GID == nil {
			continue
		}
		port, err := verbs.Open(b.Sysfs, nic.ID(), verbs.GIDChoice{})
		if err == nil {
			s.NICs[i].RDMAMTU, err = port.MTU, port.Close()
		}
		if err != nil {
			s.find(Warning, "verbs", "%v", err)
		}
	}
}
