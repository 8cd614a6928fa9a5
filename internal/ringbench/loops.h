// The loops that time paths. They allocate nothing, and read only the vDSO's clock.
#ifndef EPBENCH_RINGBENCH_LOOPS_H
#define EPBENCH_RINGBENCH_LOOPS_H

#include "queue.h"

// A ring_flow is this rank's end of a lane.
typedef struct {
	verbs_queue *queue;
	const uint64_t *arrived; // the peer's signals so far
	uint64_t told, heard;    // signals sent, and taken, in all runs
	verbs_place pulse;       // a word of the peer's that nobody reads

	// Set for each run.
	verbs_send message;
	uint64_t stride; // from the first receive slot to the second
	bool sends, receives; // in a stream

	verbs_send pending;
	bool closed;       // a stream's signal has been taken up
	uint64_t messages; // streamed so far
	int64_t elapsed;   // until the peer acknowledged the whole stream
} ring_flow;

// A ring_run is a loop over some flows. Flows whose queues fail drop out of it.
// Times are in nanoseconds.
typedef struct {
	ring_flow **flows;
	int count;
	uint64_t steps; // or the fewest messages in a stream
	bool answers;   // a step waits first, and then sends
	int64_t *times; // of each step, unless NULL
	int64_t span;   // the shortest stream
	uint64_t window; // a stream's messages in flight
	int64_t delay;  // before each send, for --inject
	bool yields;    // the core may be needed for the NIC's own work

	uint64_t progress; // steps, or messages
	bool begun, closing;
	int64_t began, until;
	uint64_t spins; // since the last progress
} ring_run;

// Both loops say whether they have finished. If not, their slice of time is
// over, and the next call goes on from there.

// ring_steps sends a message and its signal on each flow, and awaits one from each.
bool ring_steps(ring_run *run, int64_t slice);

// ring_stream keeps a window of writes in flight, and signals after the last.
bool ring_stream(ring_run *run, int64_t slice);

// ring_pulse gives a queue something to be answered, unless it has that already.
// Otherwise a rank that only waits would never learn that its path is dead.
void ring_pulse(ring_flow *flow);

#endif
