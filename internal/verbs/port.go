package verbs

// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"epbench/internal/host"
)

// ErrPortDown is in the error for a port that cannot carry traffic.
var ErrPortDown = errors.New("is down")

// A GIDChoice narrows the choice of a RoCE port's GID. The zero value takes
// RoCE v2 and the port's IPv4 address, wherever that is in its table.
type GIDChoice struct {
	Index *int
	Addr  netip.Addr
}

// find refuses an index that does not hold the address as RoCE v2. A ConnectX has
// it as v1 too, one index lower, and those packets reach only a neighbour.
func (c GIDChoice) find(sysfs string, nic host.NIC) (host.GID, error) {
	if c.Index == nil || nic.LinkLayer == host.InfiniBand {
		gid, err := host.ChooseGID(sysfs, nic, c.Addr)
		if err != nil && !c.Addr.IsValid() {
			if linkLocal, found := host.LinkLocalGID(sysfs, nic); found {
				return linkLocal, nil
			}
		}
		return gid, err
	}
	gid, err := host.GIDAt(sysfs, nic, *c.Index)
	if err == nil && c.Addr.IsValid() && (gid.Addr != c.Addr || !gid.Routed()) {
		err = fmt.Errorf("GID index %d is pinned, and on %s that is %s (%s), not RoCE v2 for %s; indices can change, so leave the index unset",
			gid.Index, nic.ID(), gid.Addr, gid.Type, c.Addr)
	}
	return gid, err
}

// A Port is an open port of a device, with a protection domain of its own.
type Port struct {
	NIC host.NIC
	GID host.GID
	MTU int // in bytes

	context *C.struct_ibv_context
	domain  *C.struct_ibv_pd
	lid     uint16
	longest uint64
	// needsGRH is set where even a neighbour must be addressed by GID, as on a virtual function.
	needsGRH bool
	pkeys    []uint16 // by index, on InfiniBand
}

// Open opens the port that a host.NIC's ID names.
func Open(sysfs, id string, choice GIDChoice) (*Port, error) {
	nic, err := activePort(sysfs, id)
	if err != nil {
		return nil, err
	}
	p := &Port{NIC: nic}
	if nic.LinkLayer == host.InfiniBand {
		p.pkeys = host.PKeys(sysfs, nic)
	}
	p.GID, err = choice.find(sysfs, nic)
	if err := cmp.Or(err, load()); err != nil {
		return nil, err
	}
	if err := p.open(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func activePort(sysfs, id string) (host.NIC, error) {
	nics, err := host.NICs(sysfs)
	if err != nil {
		return host.NIC{}, err
	}
	var ids []string
	for _, nic := range nics {
		ids = append(ids, nic.ID())
	}
	i := slices.Index(ids, id)
	switch {
	case i < 0:
		return host.NIC{}, fmt.Errorf("there is no RDMA device %q; the node has %v", id, ids)
	case nics[i].State == host.Inaccessible:
		return host.NIC{}, fmt.Errorf("this process may not open %s; in a container, pass in its device file from /dev/infiniband", id)
	case !nics[i].Active():
		return host.NIC{}, fmt.Errorf("the port of %s %w (%s); check its cable, and the other end", id, ErrPortDown, nics[i].State)
	}
	return nics[i], nil
}

func (p *Port) open() (err error) {
	var count C.int
	list, err := C.dl_ibv_get_device_list(&count)
	if list == nil {
		return fmt.Errorf("list RDMA devices: %w; modprobe ib_uverbs, and in a container pass in /dev/infiniband", err)
	}
	defer C.dl_ibv_free_device_list(list)
	devices := unsafe.Slice(list, count)
	i := slices.IndexFunc(devices, func(d *C.struct_ibv_device) bool { return C.GoString(C.dl_ibv_get_device_name(d)) == p.NIC.Name })
	if i < 0 {
		return fmt.Errorf("libibverbs does not see %s; install ibverbs-providers, and in a container pass in /dev/infiniband", p.NIC.Name)
	}
	if p.context, err = C.dl_ibv_open_device(devices[i]); p.context == nil {
		return fmt.Errorf("open %s: %w; check the permissions of /dev/infiniband", p.NIC.Name, err)
	}
	if p.domain, err = C.dl_ibv_alloc_pd(p.context); p.domain == nil {
		return fmt.Errorf("make a protection domain on %s: %w", p.NIC.Name, err)
	}
	var attr C.struct_ibv_port_attr
	code := C.dl_ibv_query_port(p.context, C.uint8_t(p.NIC.Port), (*C.struct__compat_ibv_port_attr)(unsafe.Pointer(&attr)))
	p.MTU = 256 << attr.active_mtu >> C.IBV_MTU_256
	p.lid = uint16(attr.lid)
	p.longest = uint64(attr.max_msg_sz)
	p.needsGRH = attr.flags&C.IBV_QPF_GRH_REQUIRED != 0
	return check("query "+p.NIC.ID(), code)
}

// Close must follow that of the port's queues and memory.
func (p *Port) Close() error {
	var errs []error
	if p.domain != nil {
		errs = append(errs, check("free the protection domain of "+p.NIC.Name, C.dl_ibv_dealloc_pd(p.domain)))
	}
	if p.context != nil {
		errs = append(errs, check("close "+p.NIC.Name, C.dl_ibv_close_device(p.context)))
	}
	p.domain, p.context = nil, nil
	return errors.Join(errs...)
}
