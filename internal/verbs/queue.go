package verbs

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"unsafe"
)

// A Queue is an RC queue pair with a completion queue of its own.
type Queue struct {
	// MTU is the lowest on the way, once connected.
	MTU int
	// PKey is the key of its InfiniBand partition, once connected.
	PKey uint16

	port  *Port
	c     *C.verbs_queue
	first uint32 // packet sequence number
}

// NewQueue makes a queue that holds depth work requests. Payloads of up to
// inline bytes, or as near as the device allows, are copied into their request;
// that takes host memory.
func (p *Port) NewQueue(depth, inline int) (*Queue, error) {
	// A random start, so that a late packet for an earlier queue of this number is dropped.
	q := &Queue{port: p, c: (*C.verbs_queue)(C.calloc(1, C.sizeof_verbs_queue)), first: rand.Uint32N(1 << 24)}
	q.c.depth, q.c.longest = C.uint32_t(depth), C.uint64_t(p.longest)
	if err := q.create(depth, inline); err != nil {
		return nil, errors.Join(fmt.Errorf("make a queue pair on %s: %w", p.NIC.ID(), err), q.Close())
	}
	return q, nil
}

func (q *Queue) create(depth, inline int) (err error) {
	const signalSize, mostPerRequest = 8, 512
	if q.c.cq, err = C.dl_ibv_create_cq(q.port.context, C.int(depth+receives), nil, nil, 0); q.c.cq == nil {
		return explainPinning(err, int64(depth)*mostPerRequest)
	}
	// No call tells how much a device can inline.
	for ; ; inline /= 2 {
		attr := C.struct_ibv_qp_init_attr{send_cq: q.c.cq, recv_cq: q.c.cq, qp_type: C.IBV_QPT_RC, cap: C.struct_ibv_qp_cap{
			max_send_wr: C.uint32_t(depth), max_recv_wr: receives, max_send_sge: 1, max_recv_sge: 1, max_inline_data: C.uint32_t(max(inline, signalSize)),
		}}
		if q.c.qp, err = C.dl_ibv_create_qp(q.port.domain, &attr); q.c.qp != nil {
			break
		}
		if inline <= signalSize || !errors.Is(err, syscall.EINVAL) {
			return explainPinning(err, int64(depth)*mostPerRequest)
		}
	}
	q.c.inlines = C.uint32_t(inline)
	attr := C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_INIT, port_num: C.uint8_t(q.port.NIC.Port), qp_access_flags: C.IBV_ACCESS_REMOTE_WRITE}
	// Connect may choose another partition, once it knows the peer's.
	attr.pkey_index = C.uint16_t(max(0, slices.IndexFunc(q.port.pkeys, isPartition)))
	return check("move it to the INIT state", C.dl_ibv_modify_qp(q.c.qp, &attr, C.IBV_QP_STATE|C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_ACCESS_FLAGS))
}

// C is the verbs_queue that queue.h takes, until Close.
func (q *Queue) C() unsafe.Pointer { return unsafe.Pointer(q.c) }

// Acknowledged says whether the peer has answered any write.
func (q *Queue) Acknowledged() bool { return q.c.completed > 0 }

// Err is the queue's first failure: a Status, or why a post was refused.
func (q *Queue) Err() error {
	if q.c.status > 0 {
		return Status(q.c.status)
	}
	return check("post a write", q.c.status)
}

// Close destroys the queue pair, after which its peer can write no more. Later
// calls do nothing.
func (q *Queue) Close() error {
	if q.c == nil {
		return nil
	}
	var errs []error
	if q.c.qp != nil {
		errs = append(errs, check("destroy a queue pair", C.dl_ibv_destroy_qp(q.c.qp)))
	}
	if q.c.cq != nil {
		errs = append(errs, check("destroy a completion queue", C.dl_ibv_destroy_cq(q.c.cq)))
	}
	C.free(unsafe.Pointer(q.c))
	q.c = nil
	return errors.Join(errs...)
}

// A Status is that of a work request that failed.
type Status int

// RetriesExceeded means that nothing came back: the path or the peer is gone.
const RetriesExceeded Status = C.IBV_WC_RETRY_EXC_ERR

func (s Status) Error() string {
	return fmt.Sprintf("%s (status %d)", C.GoString(C.dl_ibv_wc_status_str(C.uint(s))), int(s))
}
