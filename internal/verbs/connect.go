package verbs

// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"epbench/internal/host"
)

// RelayedFlowLabel marks, at both ends, the queue pairs whose packets a ring's
// nodes forward.
const RelayedFlowLabel = 16383

// An Address is what the other end needs in order to connect to a queue.
type Address struct {
	GID           netip.Addr
	LID           uint16 // on InfiniBand
	Number, First uint32 // of the queue pair, and of its first packet
	MTU           int
	// These are set only on InfiniBand.
	NeedsGRH bool     `json:",omitempty"`
	PKeys    []uint16 `json:",omitempty"`
}

// A Route says how a queue's packets travel.
type Route struct {
	FlowLabel                  uint32
	TrafficClass, ServiceLevel uint8
	// LinkMTU is the lowest of the netdevs on the way, or 0. A relay drops longer packets.
	LinkMTU int
	// RetryTimeout is about how long a write goes unanswered before it fails with
	// RetriesExceeded. It is never under half a second.
	RetryTimeout time.Duration
}

// retries is one short of the most, which soft-RoCE takes to mean for ever.
const retries = 6

// untilReceived is the RNR retry count that resends an immediate until the peer has posted a receive. The
// job's timeout bounds that.
const untilReceived = 7

// ackTimeout is the n for which each try waits 4.096 µs × 2ⁿ.
func (r Route) ackTimeout() int {
	n := bits.Len64(uint64(r.RetryTimeout/(retries+1)/4096)) - 1
	return min(max(n, 14), 31)
}

// fit lowers an RDMA MTU until its packets pass the route's links.
func (r Route) fit(mtu int) int {
	const headers, least = 96, 256 // as the kernel reckons a port's MTU
	for r.LinkMTU > 0 && mtu+headers > r.LinkMTU && mtu > least {
		mtu /= 2
	}
	return mtu
}

// Address tells the other end where this queue is.
func (q *Queue) Address() Address {
	p := q.port
	return Address{
		GID: p.GID.Addr, LID: p.lid, Number: uint32(q.c.qp.qp_num), First: q.first, MTU: p.MTU,
		NeedsGRH: p.needsGRH && p.NIC.LinkLayer == host.InfiniBand, PKeys: p.partitions(),
	}
}

// Connect makes the queue ready to write. The other end must have connected
// before the first write's retries run out. The error has host.ErrNoRoute
// where the port has no way to the peer, and ETIMEDOUT where the next hop is silent.
func (q *Queue) Connect(peer Address, route Route) error {
	if gid := q.port.GID; gid.Routed() {
		if err := host.CheckRoute(gid.Netdev, gid.Addr, peer.GID); err != nil {
			return err
		}
	}
	q.MTU = route.fit(min(q.port.MTU, peer.MTU))
	tried := fmt.Sprintf("reach %s from %s", peer.GID, q.port.NIC.ID())

	attr := C.struct_ibv_qp_attr{
		qp_state: C.IBV_QPS_RTR, ah_attr: q.port.addressing(peer, route), path_mtu: C.uint(bits.Len(uint(q.MTU/256)) - 1 + C.IBV_MTU_256),
		dest_qp_num: C.uint32_t(peer.Number), rq_psn: C.uint32_t(peer.First), max_dest_rd_atomic: 1, min_rnr_timer: 12,
	}
	mask := C.int(C.IBV_QP_STATE | C.IBV_QP_AV | C.IBV_QP_PATH_MTU |
		C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN | C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER)
	if ours := q.port.partitions(); len(ours) > 0 && len(peer.PKeys) > 0 {
		key, found := commonPartition(ours, peer.PKeys)
		if !found {
			return fmt.Errorf("%s: the P_Keys are %#04x here and %#04x there, so the ports share no partition with a full member; "+
				"check NCCL_IB_PKEY and the subnet manager's partitions", tried, ours, peer.PKeys)
		}
		q.PKey = key
		attr.pkey_index = C.uint16_t(slices.Index(q.port.pkeys, key))
		mask |= C.IBV_QP_PKEY_INDEX
	}
	err := check(tried, C.dl_ibv_modify_qp(q.c.qp, &attr, mask))
	if errors.Is(err, syscall.ETIMEDOUT) {
		return fmt.Errorf("%w; the next hop does not answer, so check where the port's cable leads", err)
	}
	if err != nil {
		return err
	}
	attr = C.struct_ibv_qp_attr{
		qp_state: C.IBV_QPS_RTS, sq_psn: C.uint32_t(q.first), timeout: C.uint8_t(route.ackTimeout()), retry_cnt: retries, max_rd_atomic: 1,
		rnr_retry: untilReceived,
	}
	return check(tried, C.dl_ibv_modify_qp(q.c.qp, &attr, C.IBV_QP_STATE|C.IBV_QP_SQ_PSN|C.IBV_QP_TIMEOUT|
		C.IBV_QP_RETRY_CNT|C.IBV_QP_RNR_RETRY|C.IBV_QP_MAX_QP_RD_ATOMIC))
}

// sameSubnet compares two InfiniBand GIDs' prefixes, but for their FLIDs, which differ from switch to switch.
func sameSubnet(a, b netip.Addr) bool {
	x, y := a.As16(), b.As16()
	return [4]byte(x[:4]) == [4]byte(y[:4]) && [2]byte(x[6:8]) == [2]byte(y[6:8])
}

// addressing goes by LID within an InfiniBand subnet if both ends allow it, and otherwise by GID.
func (p *Port) addressing(peer Address, route Route) C.struct_ibv_ah_attr {
	attr := C.struct_ibv_ah_attr{dlid: C.uint16_t(peer.LID), sl: C.uint8_t(route.ServiceLevel), port_num: C.uint8_t(p.NIC.Port)}
	if p.NIC.LinkLayer == host.InfiniBand {
		if !sameSubnet(p.GID.Addr, peer.GID) {
			attr.dlid = C.uint16_t(cmp.Or(host.GID{Addr: peer.GID}.FLID(), peer.LID))
		} else if !p.needsGRH && !peer.NeedsGRH {
			return attr
		}
	}
	attr.is_global = 1
	attr.grh = C.struct_ibv_global_route{
		sgid_index: C.uint8_t(p.GID.Index), flow_label: C.uint32_t(route.FlowLabel), traffic_class: C.uint8_t(route.TrafficClass), hop_limit: 255,
	}
	for i, b := range peer.GID.As16() {
		attr.grh.dgid[i] = C.uint8_t(b)
	}
	return attr
}
