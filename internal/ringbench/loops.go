package ringbench

// #cgo CFLAGS: -I${SRCDIR}/../verbs
// #include <stdlib.h>
// #include "loops.h"
import "C"

import (
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"epbench/internal/verbs"
)

const (
	queueDepth = 256
	// A stream keeps windowBytes in flight for each 100 Gbit/s of its ports, which is 40 µs of traffic.
	windowBytes, mostInWindow = 512 << 10, 128
	// longestSlice is how long a loop runs before the rank shows that it is alive.
	longestSlice = 50 * time.Millisecond
)

// A flow is what the loops keep of an end, in C's memory.
type flow struct{ c *C.ring_flow }

func cPlace(p verbs.Place) C.verbs_place {
	return C.verbs_place{address: C.uint64_t(p.Address), key: C.uint32_t(p.Key)}
}

func newFlow(queue *verbs.Queue, arrived []byte, peer endAddress) flow {
	c := (*C.ring_flow)(C.calloc(1, C.sizeof_ring_flow))
	c.queue, c.arrived = (*C.verbs_queue)(queue.C()), (*C.uint64_t)(unsafe.Pointer(&arrived[0]))
	c.message.signal, c.message.to, c.pulse = cPlace(peer.Signal), cPlace(peer.Slots), cPlace(peer.Signal.Add(signalStride/2))
	return flow{c}
}

func (f flow) free() { C.free(unsafe.Pointer(f.c)) }

// load sets the message of the next loop. Steps alternate between slots a stride apart.
func (f flow) load(from verbs.Place, size, stride int64) {
	f.c.message.from, f.c.message.size, f.c.stride = cPlace(from), C.uint64_t(size), C.uint64_t(stride)
}

// steps takes a step for each of times, and fills those in. With answers, each
// step waits for the peer before it sends, and is not timed.
func (m *meter) steps(ends []*end, times []time.Duration, answers bool) error {
	run := C.ring_run{steps: C.uint64_t(len(times)), answers: C.bool(answers)}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	if !answers {
		pinner.Pin(&times[0])
		run.times = (*C.int64_t)(unsafe.Pointer(&times[0]))
	}
	return m.drive(&run, ends, func(slice C.int64_t) C.bool { return C.ring_steps(&run, slice) })
}

// window is how many messages of a size a port of a rate, in Gbit/s, keeps in flight.
func window(rate float64, size int64) int64 {
	bytes := int64(windowBytes * max(rate/100, 1))
	return min(max(bytes/size, 2), mostInWindow)
}

// stream runs for at least a span of time and a number of messages.
func (m *meter) stream(ends []*end, size int64, messages int, span time.Duration, sends, receives bool) error {
	run := C.ring_run{steps: C.uint64_t(messages), span: C.int64_t(span)}
	for _, e := range living(ends) {
		run.window = max(run.window, C.uint64_t(window(e.near.Rate, size)))
		c := e.flow.c
		c.sends, c.receives, c.closed, c.messages, c.elapsed = C.bool(sends), C.bool(receives), false, 0, 0
	}
	return m.drive(&run, ends, func(slice C.int64_t) C.bool { return C.ring_stream(&run, slice) })
}

// gbitPerSecond is the rate of the last stream that the flow sent.
func (f flow) gbitPerSecond() float64 {
	return 8 * float64(f.c.messages) * float64(f.c.message.size) / float64(f.c.elapsed)
}

// drive runs a loop slice by slice. A lane that dies is noted, and is no error.
func (m *meter) drive(run *C.ring_run, ends []*end, loop func(slice C.int64_t) C.bool) error {
	ends = living(ends)
	if len(ends) == 0 {
		return nil
	}
	flows := make([]*C.ring_flow, len(ends))
	for i, e := range ends {
		flows[i] = e.flow.c
		e.answeredAt = time.Now()
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&flows[0])
	run.flows, run.count, run.delay, run.yields = &flows[0], C.int(len(flows)), C.int64_t(m.Delay), C.bool(m.Emulated)

	for before := run.progress; !loop(C.int64_t(min(longestSlice, m.Timeout/16))); before = run.progress {
		if err := m.checkProgress(ends, run.progress != before); err != nil {
			return err
		}
	}
	for _, e := range ends {
		if e.overdue {
			m.fail(e, Failure{Silent, fmt.Sprintf("no acknowledgement within %v", m.Timeout/2)})
		} else if err := e.queue.Err(); err != nil {
			m.fail(e, Failure{Silent, err.Error()})
		}
	}
	return m.group.Working()
}

// checkProgress distinguishes a failed lane from an unresponsive rank, whose NIC still answers. The lane
// fails alone, and the rank is left for the job to report.
func (m *meter) checkProgress(ends []*end, progressed bool) error {
	failing := false
	for _, e := range ends {
		queue := e.flow.c.queue
		if completed := uint64(queue.completed); completed != e.completed || queue.completed == queue.reported {
			e.completed, e.answeredAt = completed, time.Now()
		}
		if queue.status == 0 && time.Since(e.answeredAt) > m.Timeout/2 {
			queue.status = C.IBV_WC_GENERAL_ERR
			e.overdue = true
			failing = true
		}
		if queue.status == 0 && !progressed {
			C.ring_pulse(e.flow.c)
		}
	}
	if progressed || failing {
		return m.group.Working()
	}
	awaited := slices.IndexFunc(ends, func(e *end) bool { return *e.flow.c.arrived <= e.flow.c.heard })
	return m.group.Waiting(ends[max(awaited, 0)].far.Rank)
}
