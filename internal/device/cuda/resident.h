// What the kernels of a queued step and the code that launches them agree on.
// device/queue.go describes the protocol.
#ifndef EPBENCH_RESIDENT_H
#define EPBENCH_RESIDENT_H

#include "kernels.h"

enum {
	STEP_THREADS = 256,
	GROUP_STEPS = 32,
	SLOTS = 2,
	// This takes the place of a rank in a wait for the gate.
	THE_HOST = 0xffffff,
};

typedef struct {
	uint64_t target[SLOTS], arrivals[SLOTS], source[SLOTS];
	uint64_t flag, head;
	uint32_t room, first_expert, experts;
	uint32_t mapped, in_dispatch, in_combine;
} step_peer;

// The times are those of the GPU's global timer.
typedef struct {
	uint64_t begin, dispatched, end;
	uint64_t rows;
} step_marks;

// A group_state is written by the host before each group. Whatever differs between two
// groups of one kind is in here or in the peers, so that one graph serves them all.
typedef struct {
	// Each meeting has a ticket, which is larger than all before it. So a flag needs no
	// reset, and an old value cannot pass for a new one.
	uint64_t first_ticket;
	uint64_t first_dispatch, first_combine, first_routing;
	uint64_t opened;  // the time
	uint64_t failed;  // once set, no kernel waits or stores rows
	step_marks marks[GROUP_STEPS];
} group_state;

// A failure is its cause, a rank and a count of rows, in one word so that it is never seen in part.
enum { TIMED_OUT = 1, ABORTED, TOO_MANY_ROWS };
enum { FAILURE_CAUSE_SHIFT = 56, FAILURE_RANK_SHIFT = 32 };

// The mailbox is in pinned memory. The GPU writes its first line, and the host its second.
// Two arrays of uint32_t by rank follow it: the rows sent, and the rows received.
typedef struct {
	uint64_t doorbell;  // a ticket
	uint64_t waiting;   // the low half is a rank, and the high half changes while the wait lasts
	uint64_t finished;
	uint64_t failure;
	uint64_t padding[LINE_BYTES / sizeof(uint64_t) - 4];
	uint64_t gate;  // a ticket
	uint64_t abort;
	uint64_t more_padding[LINE_BYTES / sizeof(uint64_t) - 2];
} step_mailbox;

typedef struct {
	// These are addresses.
	uint64_t state, peers, mailbox, flags;
	uint64_t all_picks, all_weights;  // by routing and pick
	uint64_t owners;                  // by expert
	uint64_t places, rows, weights;   // by pick

	uint64_t packed_stride, wide_stride, patience;
	uint32_t picks, routings, shifts, rank, ranks;
	uint32_t step;  // within the group
	uint32_t dispatches, combines;

	// The kernel's meetings go through flags, through the host, or both.
	uint32_t by_flags, by_host;
	// The ticket of the first is this far past the group's first. A combine's follows its dispatch's.
	uint32_t ticket;
	uint64_t mark;  // where to note the time at which the kernel starts, or 0
} step_args;

#endif
