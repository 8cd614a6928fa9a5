package cuda

// #include "driver.h"
// #include "resident.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"epbench/internal/clock"
	"epbench/internal/device"
)

// A queue implements device.Queue. This file has its memory and its side of the
// mailbox, and queue_launch.go the order of its kernels.
type queue struct {
	device  *Device
	setup   device.QueueSetup
	regions []*device.Region
	graphs  []graph

	// These are objects of their own, as cgo lets C see none that holds pointers.
	args  *queueArgs
	state *C.group_state
	peers []C.step_peer

	scatter, reduce rowLaunch

	mailbox *C.step_mailbox
	rows    []uint32 // sent to each rank, and then received from each

	group       device.StepGroup
	firstTicket uint64
	lastWaiting uint64
	results     [device.GroupSteps]device.StepResult

	// These are times of the group on the host's clock. The GPU starts after it was submitted and
	// before its first ring is heard, and it ends after its last gate is opened.
	submitted, firstRing, lastGate time.Duration
}

type queueArgs struct {
	step    C.step_args
	scatter C.scatter_args
	reduce  C.reduce_args
}

var _ device.Queuer = (*Device)(nil)

// OpenQueue implements device.Queuer.
func (d *Device) OpenQueue(setup *device.QueueSetup) (device.Queue, error) {
	switch {
	case os.Getenv("CUDA_LAUNCH_BLOCKING") == "1":
		return nil, errors.New("steps cannot be queued ahead while every launch blocks; unset CUDA_LAUNCH_BLOCKING")
	case setup.NICWrites && !d.gpu.ordersWrites && !d.gpu.needsFlush:
		return nil, fmt.Errorf("the %s can neither order nor flush a NIC's writes for a kernel that is already queued; "+
			"use --engine=builtin", d.gpu.Name)
	case len(setup.Scatter.Rows) > math.MaxInt32:
		return nil, fmt.Errorf("a queued step cannot place %d picks; lower --tokens", len(setup.Scatter.Rows))
	}
	q := &queue{
		device: d, setup: *setup, firstTicket: 1,
		args: new(queueArgs), state: new(C.group_state), peers: make([]C.step_peer, setup.Ranks),
	}
	if err := q.prepare(); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

// prepare allocates the queue's memory, and fills in the arguments that never change.
func (q *queue) prepare() (err error) {
	s, d := &q.setup, q.device
	picks, ranks := int64(len(s.Scatter.Rows)), int64(s.Ranks)
	mailbox, err := d.Alloc(C.sizeof_step_mailbox+2*4*ranks, device.Staging)
	if err != nil {
		return err
	}
	q.regions = append(q.regions, mailbox)
	clear(mailbox.Bytes())
	q.mailbox = (*C.step_mailbox)(unsafe.Pointer(&mailbox.Bytes()[0]))
	q.rows = unsafe.Slice((*uint32)(unsafe.Pointer(&mailbox.Bytes()[C.sizeof_step_mailbox])), 2*ranks)

	// upload does nothing after an error.
	upload := func(data []byte) C.uint64_t {
		var region *device.Region
		if err == nil {
			region, err = d.Alloc(int64(len(data)), device.Private)
		}
		if err != nil {
			return 0
		}
		q.regions = append(q.regions, region)
		err = d.Write(region.Addr(), data)
		return C.uint64_t(region.Addr())
	}
	q.args.step = C.step_args{
		state:         upload(make([]byte, C.sizeof_group_state)),
		peers:         upload(make([]byte, C.sizeof_step_peer*ranks)),
		all_picks:     upload(device.AsBytes(slices.Concat(s.Picks...))),
		owners:        upload(device.AsBytes(s.Owner)),
		places:        upload(device.AsBytes(slices.Repeat([]int32{-1}, int(picks)))),
		rows:          upload(make([]byte, 8*picks)),
		weights:       upload(make([]byte, 4*picks)),
		mailbox:       C.uint64_t(mailbox.Addr()),
		flags:         C.uint64_t(s.Flags),
		all_weights:   C.uint64_t(s.Reduce.Weights),
		packed_stride: C.uint64_t(s.Scatter.Layout.PackedStride),
		wide_stride:   C.uint64_t(s.Reduce.Layout.WideStride),
		patience:      C.uint64_t(s.WaitTimeout),
		picks:         C.uint32_t(picks),
		routings:      C.uint32_t(len(s.Picks)),
		shifts:        C.uint32_t(s.Shifts),
		rank:          C.uint32_t(s.Rank),
		ranks:         C.uint32_t(ranks),
	}
	if err != nil {
		return err
	}
	if q.scatter, err = d.prepareScatter(&s.Scatter, &q.args.scatter); err != nil {
		return err
	}
	if q.reduce, err = d.prepareReduce(&s.Reduce, &q.args.reduce); err != nil {
		return err
	}
	q.args.scatter.grid.rows = q.args.step.rows
	q.args.scatter.stamp_base = q.args.step.state + C.uint64_t(unsafe.Offsetof(q.state.first_dispatch))
	q.args.reduce.grid.rows = q.args.step.rows
	q.args.reduce.weights = q.args.step.weights
	return nil
}

func (q *queue) SetPeers(peers []device.QueuePeer) error {
	for rank, p := range peers {
		out := &q.peers[rank]
		*out = C.step_peer{
			flag: C.uint64_t(p.Flag), head: C.uint64_t(p.Head), room: C.uint32_t(p.Room),
			first_expert: C.uint32_t(p.FirstExpert), experts: C.uint32_t(p.Experts),
			mapped: bit(p.Mapped), in_dispatch: bit(p.InDispatch), in_combine: bit(p.InCombine),
		}
		for slot := range C.SLOTS {
			out.target[slot] = C.uint64_t(p.Target[slot])
			out.arrivals[slot] = C.uint64_t(p.Arrivals[slot])
			out.source[slot] = C.uint64_t(p.Source[slot])
		}
	}
	table := unsafe.Slice((*byte)(unsafe.Pointer(&q.peers[0])), len(q.peers)*C.sizeof_step_peer)
	return q.device.Write(device.Ptr(q.args.step.peers), table)
}

func bit(set bool) C.uint32_t {
	if set {
		return 1
	}
	return 0
}

func (q *queue) stateBytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(q.state)), C.sizeof_group_state)
}

// word is one of the mailbox's. Go's atomics acquire and release, and so pair with the kernels'.
func word(field *C.uint64_t) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(field)) }

// ticketOffset is how far a phase's ticket is past its group's first.
func ticketOffset(step int, phase device.Phase) uint64 {
	return uint64(step)*uint64(device.Phases) + uint64(phase)
}

func (q *queue) Rung(step int, phase device.Phase) bool {
	rung := word(&q.mailbox.doorbell).Load() >= q.firstTicket+ticketOffset(step, phase)
	if rung && q.firstRing == 0 {
		q.firstRing = clock.Now()
	}
	return rung
}

func (q *queue) OpenGate(step int, phase device.Phase) {
	if q.firstRing != 0 {
		q.lastGate = clock.Now()
	}
	word(&q.mailbox.gate).Store(q.firstTicket + ticketOffset(step, phase))
}

func (q *queue) Rows() (sent, received []uint32) {
	return q.rows[:q.setup.Ranks], q.rows[q.setup.Ranks:]
}

func (q *queue) Poll() (status device.QueueStatus, err error) {
	// The stream comes first, so that an idle one has made any failure visible.
	if code := C.dl_cuStreamQuery(q.device.stream); code != C.CUDA_ERROR_NOT_READY {
		if err := check("run the queued steps", code); err != nil {
			return status, err
		}
		status.Idle = true
	}
	if failure := word(&q.mailbox.failure).Load(); failure != 0 {
		return status, q.explain(failure)
	}
	status.Finished = int(word(&q.mailbox.finished).Load())
	waiting := word(&q.mailbox.waiting).Load()
	status.Waiting = waiting != q.lastWaiting
	q.lastWaiting = waiting
	status.Awaited = int(uint32(waiting))
	if status.Awaited == C.THE_HOST {
		status.Awaited = -1
	}
	return status, nil
}

func (q *queue) explain(failure uint64) error {
	rank := failure >> C.FAILURE_RANK_SHIFT & C.THE_HOST
	switch {
	case failure>>C.FAILURE_CAUSE_SHIFT == C.TOO_MANY_ROWS:
		return fmt.Errorf("the counts from rank %d were corrupted in transit: they announce %d rows, but it sends at most %d",
			rank, uint32(failure), q.peers[rank].room)
	case rank == C.THE_HOST:
		return fmt.Errorf("the GPU gave up after waiting %v for this rank's own thread", q.setup.WaitTimeout)
	}
	return fmt.Errorf("the GPU gave up after waiting %v for rank %d", q.setup.WaitTimeout, rank)
}

func (q *queue) Results() ([]device.StepResult, error) {
	onHost := clock.Now() - q.submitted
	if err := q.device.Read(q.stateBytes(), device.Ptr(q.args.step.state)); err != nil {
		return nil, err
	}
	g := &q.group
	// PTX guarantees little about the global timer, so it is checked against the host's clock.
	onGPU := time.Duration(q.state.marks[g.Count-1].end - q.state.opened)
	if onGPU <= 0 || onGPU > onHost+onHost/100 {
		return nil, fmt.Errorf("%w: it counted %v for steps that took the host %v", errBadTimer, onGPU, onHost)
	}
	if served := q.lastGate - q.firstRing; onGPU < served-served/100 {
		return nil, fmt.Errorf("%w: it counted %v for steps that took at least %v", errBadTimer, onGPU, served)
	}
	for step := range g.Count {
		marks := &q.state.marks[step]
		middle, end := marks.begin, marks.end
		if !g.LineUp && step+1 < g.Count {
			end = q.state.marks[step+1].begin
		}
		if g.Dispatch {
			middle = marks.dispatched
		}
		if middle < marks.begin || end < middle {
			return nil, fmt.Errorf("%w: it ran backwards", errBadTimer)
		}
		q.results[step] = device.StepResult{
			Dispatch: time.Duration(middle - marks.begin), Combine: time.Duration(end - middle), Rows: int64(marks.rows),
		}
	}
	return q.results[:g.Count], nil
}

var errBadTimer = errors.New("the GPU's timer cannot time queued steps, so use --engine=builtin")

func (q *queue) Close() error {
	if q.mailbox != nil {
		word(&q.mailbox.abort).Store(1)
		q.mailbox = nil
	}
	errs := []error{q.device.Sync()}
	for _, g := range q.graphs {
		errs = append(errs, check("destroy a graph", C.dl_cuGraphExecDestroy(g.executable)))
	}
	for _, region := range q.regions {
		errs = append(errs, region.Free())
	}
	q.graphs = nil
	q.regions = nil
	return errors.Join(errs...)
}
