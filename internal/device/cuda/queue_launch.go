package cuda

// #include "driver.h"
// #include "resident.h"
import "C"

import (
	"cmp"
	"unsafe"

	"epbench/internal/clock"
	"epbench/internal/device"
)

// These fail to compile unless the kernels and package device agree.
var (
	_ [device.GroupSteps]C.step_marks = C.group_state{}.marks
	_ [device.FlagStride]byte         = [C.LINE_BYTES]byte{}
	_ [device.CombinePhase]byte       = [device.DispatchPhase + 1]byte{}
)

// A graph replays all groups of one kind.
type graph struct {
	kind       device.StepKind
	executable C.CUgraphExec
}

func (q *queue) Submit(group device.StepGroup) error {
	d := q.device
	// An eviction's first use allocates, and may have the driver load a kernel. Either would
	// wait for the GPU, which is about to wait for the host.
	if (group.ColdCache || d.timing) && d.eviction == nil {
		if err := d.EvictCache(); err != nil {
			return err
		}
	}
	q.firstTicket += ticketOffset(q.group.Count, 0)
	q.group = group
	word(&q.mailbox.finished).Store(0)
	*q.state = C.group_state{
		first_ticket:   C.uint64_t(q.firstTicket),
		first_dispatch: C.uint64_t(group.FirstDispatch),
		first_combine:  C.uint64_t(group.FirstCombine),
		first_routing:  C.uint64_t(group.Routing),
	}
	if err := d.Write(device.Ptr(q.args.step.state), q.stateBytes()); err != nil {
		return err
	}
	q.submitted = clock.Now()
	q.firstRing = 0
	q.lastGate = 0
	// Events that were captured into a graph cannot be read.
	if !q.setup.Graph || d.timing {
		return q.launchGroup()
	}
	executable, err := q.graphOfGroup()
	if err != nil {
		return err
	}
	return check("launch a graph", C.dl_cuGraphLaunch(executable, d.stream))
}

// graphOfGroup captures the group's launches, unless one of its kind came before.
func (q *queue) graphOfGroup() (C.CUgraphExec, error) {
	for _, g := range q.graphs {
		if g.kind == q.group.StepKind {
			return g.executable, nil
		}
	}
	stream := q.device.stream
	// In this mode, other libraries' threads may go on using the driver.
	if err := check("capture a graph", C.dl_cuStreamBeginCapture_v2(stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	launchErr := q.launchGroup()
	var captured C.CUgraph
	if err := check("capture a graph", C.dl_cuStreamEndCapture(stream, &captured)); err != nil {
		return nil, cmp.Or(launchErr, err)
	}
	defer C.dl_cuGraphDestroy(captured)
	if launchErr != nil {
		return nil, launchErr
	}
	var executable C.CUgraphExec
	if err := check("instantiate a graph", C.dl_cuGraphInstantiateWithFlags(&executable, captured, 0)); err != nil {
		return nil, err
	}
	q.graphs = append(q.graphs, graph{q.group.StepKind, executable})
	return executable, nil
}

// launchGroup queues all kernels of a group. No kernel notes its own end, which would
// take a count of its blocks. The next one's start stands for it.
func (q *queue) launchGroup() error {
	args := &q.args.step
	args.dispatches = bit(q.group.Dispatch)
	args.combines = bit(q.group.Combine)
	args.mark = args.state + C.uint64_t(unsafe.Offsetof(q.state.opened))
	if err := q.launchLineUp(0, device.OpeningPhase); err != nil {
		return err
	}
	for step := range q.group.Count {
		if err := q.launchUntimedStart(step); err != nil {
			return err
		}
		if err := q.launchStep(step); err != nil {
			return err
		}
	}
	// The last kernel waits for no peer, and only records when the last step ended.
	args.by_flags = 0
	args.by_host = 0
	return q.launch(q.device.kernels.lineUp, 1)
}

func (q *queue) launchUntimedStart(step int) error {
	if !q.group.LineUp {
		return nil
	}
	if q.group.ColdCache {
		if err := q.launchLineUp(step, device.EvictionPhase); err != nil {
			return err
		}
		if err := q.device.queueEviction(); err != nil {
			return err
		}
	}
	return q.launchLineUp(step, device.LineUpPhase)
}

func (q *queue) launchStep(step int) error {
	d, args := q.device, &q.args.step
	marks := args.state + C.uint64_t(unsafe.Offsetof(q.state.marks)) + C.uint64_t(step)*C.sizeof_step_marks
	args.step = C.uint32_t(step)
	args.mark = marks + C.uint64_t(unsafe.Offsetof(q.state.marks[0].begin))
	if q.group.Held {
		if err := q.launchLineUp(step, device.HeldPhase); err != nil {
			return err
		}
	}
	if q.group.Dispatch {
		if err := q.launch(d.kernels.placePicks, 1+int64(len(q.setup.Owner))); err != nil {
			return err
		}
		q.args.scatter.stamp = C.uint32_t(step)
		if err := d.enqueue(&q.scatter.launch, unsafe.Pointer(&q.args.scatter)); err != nil {
			return err
		}
	}
	blocks := int64(1)
	if q.group.Combine {
		blocks += ceilDiv(int64(args.picks), C.STEP_THREADS)
	}
	q.setMeeting(step, device.DispatchPhase)
	if err := q.launch(d.kernels.exchange, blocks); err != nil {
		return err
	}
	args.mark = marks + C.uint64_t(unsafe.Offsetof(q.state.marks[0].end))
	if !q.group.Combine {
		return nil
	}
	return d.enqueue(&q.reduce.launch, unsafe.Pointer(&q.args.reduce))
}

func (q *queue) launchLineUp(step int, phase device.Phase) error {
	q.setMeeting(step, phase)
	return q.launch(q.device.kernels.lineUp, 1)
}

func (q *queue) setMeeting(step int, phase device.Phase) {
	args := &q.args.step
	args.ticket = C.uint32_t(ticketOffset(step, phase))
	args.by_flags = bit(phase != device.HeldPhase)
	args.by_host = bit(phase.Rings(q.setup.Relayed))
}

// launch queues a kernel that takes step_args. It notes the time at the mark that is due, if one is.
func (q *queue) launch(kernel C.CUfunction, blocks int64) error {
	l := launch{tried: "queue a step", kernel: kernel, blocks: blocks, threads: C.STEP_THREADS}
	err := q.device.enqueue(&l, unsafe.Pointer(&q.args.step))
	q.args.step.mark = 0
	return err
}
