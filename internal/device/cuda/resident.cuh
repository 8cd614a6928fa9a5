// The kernels that let a step run with no help from the host. A step is four launches:
// place_picks, a scatter, exchange and reduce.
//
// Only block 0 of a kernel ever waits, and never for another block. So a step needs no
// blocks to run at once, and scatter and reduce read nothing that changes under them.
//
// The ordering rests on causality order being transitive. The scatter's stores come before
// the next kernel of its stream, whose release at system scope therefore covers them. The
// peer's acquire comes before its block's barrier, and before its stream's next kernel.
#pragma once

#include "resident.h"

#define MEMBER(address, type, field) ((address) + offsetof(type, field))
#define STATE(a, field) MEMBER((a).state, group_state, field)
#define MAILBOX(a, field) MEMBER((a).mailbox, step_mailbox, field)
#define MARK(a, field) MEMBER(STATE(a, marks) + (a).step * sizeof(step_marks), step_marks, field)
#define PEER(a, rank, field) MEMBER((a).peers + uint64_t(rank) * sizeof(step_peer), step_peer, field)

constexpr uint32_t STEP_WARPS = STEP_THREADS / WARP_THREADS, ALL_LANES = 0xffffffffu;
constexpr int32_t NOWHERE = -1;  // the expert of a dropped pick, and the place of one that is not sent

// A wait looks at the host this often, in nanoseconds. A shorter one never crosses PCIe for it.
constexpr uint64_t REPORT_PERIOD = 1000000;
// The steps of a group report their progress only once it has lasted this long.
constexpr uint64_t QUIET_PERIOD = 10 * REPORT_PERIOD;

INLINE void mark_start(const step_args &a) {
	if (a.mark != 0 && blockIdx.x == 0 && threadIdx.x == 0) store(a.mark, global_time());
}

// routing_offset is where the step's routing starts in all_picks and in all_weights.
INLINE uint64_t routing_offset(const step_args &a) {
	uint32_t routing = uint32_t(load<uint64_t>(STATE(a, first_routing))) + (a.dispatches ? a.step : 0);
	return uint64_t(routing % a.routings) * a.picks * sizeof(uint32_t);
}

// slot_offset is where a half's slot lies in a peer's arrays.
INLINE uint64_t slot_offset(uint64_t half) { return half % SLOTS * sizeof(uint64_t); }

INLINE uint64_t rows_sent_to(const step_args &a, uint32_t rank) {
	return a.mailbox + sizeof(step_mailbox) + rank * sizeof(uint32_t);
}

INLINE uint64_t rows_received_from(const step_args &a, uint32_t rank) { return rows_sent_to(a, a.ranks + rank); }

// place_picks counts the picks, and gives each its place and the address of its row. Block
// e + 1 has the picks of expert e, and block 0 the dropped ones. A pick's place is the number
// of picks for its rank that sort before it by expert and index, which is the host's order too.
KERNEL(STEP_THREADS) place_picks(const step_args a) {
	__shared__ uint32_t for_earlier_experts, by_warp[STEP_WARPS];
	mark_start(a);
	if (threadIdx.x == 0) for_earlier_experts = 0;
	if (threadIdx.x < STEP_WARPS) by_warp[threadIdx.x] = 0;

	const int32_t expert = int32_t(blockIdx.x) - 1;
	const uint32_t rank = expert == NOWHERE ? a.rank : load<uint32_t>(a.owners + expert * sizeof(uint32_t));
	const int32_t first_expert = load<int32_t>(PEER(a, rank, first_expert));
	const uint64_t picks = a.all_picks + routing_offset(a);
	const uint64_t slot = slot_offset(load<uint64_t>(STATE(a, first_dispatch)) + a.step);
	const uint64_t target = load<uint64_t>(PEER(a, rank, target) + slot);
	const uint64_t first_row = target + load<uint64_t>(PEER(a, rank, head));
	const bool sent = expert != NOWHERE && load<uint32_t>(PEER(a, rank, in_dispatch)) && !load<uint64_t>(STATE(a, failed));

	// Each warp has a run of adjacent picks.
	const uint32_t warp = threadIdx.x / WARP_THREADS, lane = threadIdx.x % WARP_THREADS;
	const uint32_t run = (a.picks + STEP_THREADS - 1) / STEP_THREADS * WARP_THREADS;
	const uint32_t begin = warp * run, end = begin + run < a.picks ? begin + run : a.picks;
	uint32_t earlier = 0, own = 0;
#pragma unroll 8
	for (uint32_t pick = begin + lane; pick < end; pick += WARP_THREADS) {
		int32_t picked = load<int32_t>(picks + pick * sizeof(int32_t));
		earlier += picked >= first_expert && picked < expert;
		own += picked == expert;
	}
	__syncthreads();
	if (earlier > 0) atomicAdd(&for_earlier_experts, earlier);
	if (own > 0) atomicAdd(&by_warp[warp], own);
	__syncthreads();

	uint32_t next_place = for_earlier_experts, count = 0;
	for (uint32_t i = 0; i < STEP_WARPS; i++) {
		if (i < warp) next_place += by_warp[i];
		count += by_warp[i];
	}
	if (threadIdx.x == 0 && expert != NOWHERE) {
		uint32_t local = expert - first_expert;
		if (sent) store(target + local * sizeof(uint32_t), count);
		if (!load<uint32_t>(PEER(a, rank, mapped)) && local + 1 == load<uint32_t>(PEER(a, rank, experts)))
			store(rows_sent_to(a, rank), sent ? for_earlier_experts + count : 0u);
	}

	const uint32_t last_place = next_place + by_warp[warp];
	for (uint32_t pick = begin + lane; next_place < last_place; pick += WARP_THREADS) {
		bool is_own = pick < end && load<int32_t>(picks + pick * sizeof(int32_t)) == expert;
		uint32_t lanes = __ballot_sync(ALL_LANES, is_own);
		if (is_own) {
			uint32_t place = next_place + __popc(lanes & ((1u << lane) - 1));
			store(a.places + pick * sizeof(int32_t), sent ? int32_t(place) : NOWHERE);
			store(a.rows + pick * sizeof(uint64_t), sent ? first_row + place * a.packed_stride : uint64_t(0));
		}
		next_place += __popc(lanes);
	}
}

// fail tells the host why, and later kernels to stand down. A trap would ruin the context. It returns false.
INLINE bool fail(const step_args &a, uint64_t cause, uint64_t rank, uint32_t rows) {
	store_relaxed(MAILBOX(a, failure), cause << FAILURE_CAUSE_SHIFT | rank << FAILURE_RANK_SHIFT | rows);
	store_relaxed(STATE(a, failed), 1);
	return false;
}

// await returns true once a word has reached a ticket, and false if it gives up.
INLINE bool await(const step_args &a, uint64_t word, uint64_t ticket, uint32_t rank) {
	const uint64_t start = global_time();
	uint64_t next_report = start + REPORT_PERIOD;
	while (load_acquire(word) < ticket) {
		uint64_t time = global_time();
		if (time >= next_report) {
			next_report = time + REPORT_PERIOD;
			store_relaxed(MAILBOX(a, waiting), time / REPORT_PERIOD << 32 | rank);
			if (load_relaxed(MAILBOX(a, abort))) return fail(a, ABORTED, rank, 0);
			if (time - start > a.patience) return fail(a, TIMED_OUT, rank, 0);
		}
		spin_pause();
	}
	return true;
}

// meet signals the peers and waits for them. The whole block calls it, after a barrier that
// follows its stores, and all of its threads get the same answer.
INLINE bool meet(const step_args &a, uint64_t ticket, bool by_flags, bool by_host) {
	const bool rings = by_host && threadIdx.x == STEP_THREADS - 1;
	const uint32_t ranks = by_flags ? a.ranks : 0;
	if (rings) store_release(MAILBOX(a, doorbell), ticket);
	for (uint32_t rank = threadIdx.x; rank < ranks; rank += STEP_THREADS) {
		uint64_t flag = load<uint64_t>(PEER(a, rank, flag));
		if (flag != 0) store_release(flag, ticket);
	}

	bool met = !rings || await(a, MAILBOX(a, gate), ticket, THE_HOST);
	for (uint32_t rank = threadIdx.x; met && rank < ranks; rank += STEP_THREADS)
		if (load<uint64_t>(PEER(a, rank, flag)) != 0) met = await(a, a.flags + rank * LINE_BYTES, ticket, rank);
	return !__syncthreads_or(!met);
}

// has_failed is a barrier, so every thread has read the word before one can write it.
INLINE bool has_failed(const step_args &a) { return __syncthreads_or(load_coherent<uint64_t>(STATE(a, failed)) != 0); }

// line_up is a barrier between ranks. The flags come last, since they release their ranks
// more nearly together than the host does. With neither, it only notes the time.
KERNEL(STEP_THREADS) line_up(const step_args a) {
	mark_start(a);
	const uint64_t ticket = load<uint64_t>(STATE(a, first_ticket)) + a.ticket;
	if (!has_failed(a) && meet(a, ticket, false, a.by_host)) meet(a, ticket, a.by_flags, false);
}

// count_arrivals adds up the counts that each source sent, and trusts them no further than its room.
INLINE bool count_arrivals(const step_args &a, uint64_t slot, uint32_t experts) {
	__shared__ uint32_t by_source[STEP_THREADS], total;
	if (threadIdx.x == 0) total = 0;
	bool sound = true;
	for (uint32_t first = 0; first < a.ranks; first += STEP_THREADS) {
		const uint32_t sources = a.ranks - first < STEP_THREADS ? a.ranks - first : uint32_t(STEP_THREADS);
		by_source[threadIdx.x] = 0;
		__syncthreads();
		for (uint32_t i = threadIdx.x; i < sources * experts; i += STEP_THREADS) {
			uint32_t source = first + i / experts;
			uint64_t counts = load<uint64_t>(PEER(a, source, arrivals) + slot);
			if (load<uint32_t>(PEER(a, source, in_dispatch)))
				atomicAdd(&by_source[i / experts], load_coherent<uint32_t>(counts + i % experts * sizeof(uint32_t)));
		}
		__syncthreads();
		if (threadIdx.x >= sources) continue;
		const uint32_t source = first + threadIdx.x, rows = by_source[threadIdx.x];
		if (rows > load<uint32_t>(PEER(a, source, room))) sound = fail(a, TOO_MANY_ROWS, source, rows);
		if (!load<uint32_t>(PEER(a, source, mapped))) store(rows_received_from(a, source), rows);
		atomicAdd(&total, rows);
	}
	if (__syncthreads_or(!sound)) return false;
	if (threadIdx.x == 0) store(MARK(a, rows), uint64_t(total));
	return true;
}

// aim_pick gives reduce a pick's weight, and the address of its expert's output.
INLINE void aim_pick(const step_args &a, uint32_t pick) {
	const uint64_t entry = routing_offset(a) + pick * sizeof(uint32_t);
	const uint64_t combine = load<uint64_t>(STATE(a, first_combine)) + a.step;
	const int32_t place = load<int32_t>(a.places + pick * sizeof(int32_t));
	uint64_t row = 0;
	if (place != NOWHERE) {
		uint32_t rank = load<uint32_t>(a.owners + load<int32_t>(a.all_picks + entry) * sizeof(uint32_t));
		// The host applies the shift to what it sends back, so those rows start at 0.
		uint64_t shift = load<uint32_t>(PEER(a, rank, mapped)) ? combine % a.shifts : 0;
		if (load<uint32_t>(PEER(a, rank, in_combine)))
			row = load<uint64_t>(PEER(a, rank, source) + slot_offset(combine)) + (shift + place) * a.wide_stride;
	}
	store(a.rows + pick * sizeof(uint64_t), row);
	store(a.weights + pick * sizeof(float), load<float>(a.all_weights + entry));
}

// exchange ends a dispatch and begins a combine, or does one of the two. Block 0 meets the
// peers, once for each half. Meanwhile any further blocks write reduce's tables.
KERNEL(STEP_THREADS) exchange(const step_args a) {
	if (blockIdx.x > 0) {
		uint32_t pick = (blockIdx.x - 1) * STEP_THREADS + threadIdx.x;
		if (pick < a.picks) aim_pick(a, pick);
		return;
	}
	mark_start(a);
	const uint64_t ticket = load<uint64_t>(STATE(a, first_ticket)) + a.ticket;
	const uint64_t slot = slot_offset(load<uint64_t>(STATE(a, first_dispatch)) + a.step);
	const uint64_t opened = load<uint64_t>(STATE(a, opened));
	const uint32_t experts = load<uint32_t>(PEER(a, a.rank, experts));
	if (has_failed(a)) return;

	if (a.dispatches) {
		if (!meet(a, ticket, a.by_flags, a.by_host) || !count_arrivals(a, slot, experts)) return;
		if (threadIdx.x == 0) store(MARK(a, dispatched), global_time());
	}
	if (a.combines && !meet(a, ticket + 1, a.by_flags, a.by_host)) return;
	if (threadIdx.x == 0 && global_time() - opened > QUIET_PERIOD) store_relaxed(MAILBOX(a, finished), a.step);
}
