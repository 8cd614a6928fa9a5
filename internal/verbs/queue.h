// Posting to an RC queue pair and polling it. All is inline and goes straight
// to the provider, so a loop in any package makes no system call for a message.
#ifndef EPBENCH_VERBS_QUEUE_H
#define EPBENCH_VERBS_QUEUE_H

#include <stdbool.h>

#include "types.h"

// A signal's immediate names one of these channels, in its low bits.
enum { VERBS_CHANNELS = 8 };

// Receives are posted with this id, which no send reaches.
#define VERBS_RECEIVE UINT64_MAX

// A verbs_queue is a queue pair with a completion queue of its own.
typedef struct {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	uint64_t longest; // write, in bytes
	uint32_t depth;
	uint32_t inlines; // the longest payload to copy into its request
	// Work requests so far. Reported ones have asked for a completion, or precede one that has.
	uint64_t posted, reported, completed;
	// The first failure: a completion's status, or minus an errno.
	int status;
	uint32_t immediates[VERBS_CHANNELS]; // the last to arrive on each channel
} verbs_queue;

// A verbs_place is an address in registered memory, with its local or remote key.
typedef struct {
	uint64_t address;
	uint32_t key;
} verbs_place;

// A verbs_send is a write, which may be empty, and then its signal.
typedef struct {
	verbs_place from, to;
	uint64_t size;
	uint64_t piece;     // bytes in each write; 0 for as few writes as can be
	verbs_place signal; // none if its address is 0
	uint64_t stamp;     // the signal's value
	uint32_t immediate; // unless 0, it goes with the signal, and completes a receive of the peer's
	bool quiet;         // ask for a completion only if the queue needs one to make room
} verbs_send;

enum { VERBS_CHAIN = 32 }; // work requests for one ring of the doorbell

static inline bool verbs_all_posted(const verbs_send *send) { return send->size == 0 && send->signal.address == 0; }

// verbs_next fills in the send's next work request, and takes that off the send.
static inline void verbs_next(const verbs_queue *queue, verbs_send *send, struct ibv_send_wr *request, struct ibv_sge *source) {
	*request = (struct ibv_send_wr){.next = request + 1, .sg_list = source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
	verbs_place to = send->size ? send->to : send->signal;
	request->wr.rdma.remote_addr = to.address;
	request->wr.rdma.rkey = to.key;
	if (send->size == 0) {
		*source = (struct ibv_sge){(uintptr_t)&send->stamp, sizeof send->stamp, 0};
		request->send_flags = IBV_SEND_INLINE;
		if (send->immediate) request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		request->imm_data = send->immediate;
		send->signal.address = 0;
		return;
	}
	uint64_t size = send->piece && send->piece < queue->longest ? send->piece : queue->longest;
	if (size > send->size) size = send->size;
	*source = (struct ibv_sge){send->from.address, size, send->from.key};
	if (size <= queue->inlines) request->send_flags = IBV_SEND_INLINE;
	send->from.address += size;
	send->to.address += size;
	send->size -= size;
}

// verbs_post posts as much of a send as the queue has room for, and leaves the
// rest in it. It says whether all has been posted.
static inline bool verbs_post(verbs_queue *queue, verbs_send *send) {
	while (!verbs_all_posted(send)) {
		uint64_t room = queue->depth - (queue->posted - queue->completed);
		if (room == 0 || queue->status) return false;
		struct ibv_send_wr chain[VERBS_CHAIN], *refused;
		struct ibv_sge sources[VERBS_CHAIN];
		unsigned count = 0;
		// mlx5 pushes a request to the NIC only if it is posted alone. The NIC must fetch a chain.
		unsigned longest = send->size <= queue->inlines ? 1 : VERBS_CHAIN;
		for (; count < longest && count < room && !verbs_all_posted(send); count++)
			verbs_next(queue, send, &chain[count], &sources[count]);

		struct ibv_send_wr *last = &chain[count - 1];
		last->next = NULL;
		last->wr_id = queue->posted += count;
		if ((verbs_all_posted(send) && !send->quiet) || queue->posted - queue->reported >= queue->depth / 4) {
			last->send_flags |= IBV_SEND_SIGNALED;
			queue->reported = queue->posted;
		}
		int error = queue->qp->context->ops.post_send(queue->qp, chain, &refused);
		if (error) {
			queue->status = error < 0 ? error : -error;
			return false;
		}
	}
	return true;
}

// verbs_expect posts a receive, which one immediate will use up.
static inline void verbs_expect(verbs_queue *queue) {
	struct ibv_recv_wr request = {.wr_id = VERBS_RECEIVE}, *refused;
	int error = queue->qp->context->ops.post_recv(queue->qp, &request, &refused);
	if (error) queue->status = error < 0 ? error : -error;
}

// verbs_poll takes the completions that have come, which makes room.
static inline void verbs_poll(verbs_queue *queue) {
	struct ibv_wc completions[8];
	int count = queue->cq->context->ops.poll_cq(queue->cq, 8, completions);
	if (count < 0 && !queue->status) queue->status = IBV_WC_GENERAL_ERR;
	for (int i = 0; i < count && !queue->status; i++) {
		const struct ibv_wc *done = &completions[i];
		if (done->wr_id != VERBS_RECEIVE) {
			queue->status = done->status;
			if (!queue->status) queue->completed = done->wr_id;
		} else if (!done->status) { // a failed receive was only flushed, and a send will tell the cause
			queue->immediates[done->imm_data % VERBS_CHANNELS] = done->imm_data;
			verbs_expect(queue);
		}
	}
}

// verbs_idle says whether the peer has acknowledged all that was posted. It
// stays false after a quiet send.
static inline bool verbs_idle(const verbs_queue *queue) { return queue->completed == queue->posted; }

// verbs_signal reads a signal, so that the data written before it can be read next.
static inline uint64_t verbs_signal(const uint64_t *at) { return __atomic_load_n(at, __ATOMIC_ACQUIRE); }

#endif
