#include "loops.h"

#include <sched.h>
#include <time.h>

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}

static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL); }

static void dawdle(const ring_run *run) {
	if (!run->delay) return;
	for (int64_t end = now() + run->delay; now() < end;)
		if (run->yields) nap();
}

// give_way lets an emulated device have the core, and in a long wait the core's own host.
static void give_way(const ring_run *run) {
	if (run->spins < 4096) sched_yield();
	else nap();
}

// patient is one turn of a wait, and is false once the slice is over.
static bool patient(ring_run *run) {
	if (++run->spins % 256) return true;
	if (run->yields) give_way(run);
	return now() < run->until;
}

static bool signalled(const ring_flow *flow) { return verbs_signal(flow->arrived) > flow->heard; }
static bool posted(ring_flow *flow) { return verbs_post(flow->queue, &flow->pending); }
static bool answered(ring_flow *flow) { return signalled(flow); }
static bool acknowledged(ring_flow *flow) { return verbs_idle(flow->queue); }

// await spins until something holds for every living flow.
static inline bool await(ring_run *run, bool holds(ring_flow *)) {
	for (;;) {
		bool all = true;
		for (int i = 0; i < run->count; i++) {
			ring_flow *flow = run->flows[i];
			if (flow->queue->status || holds(flow)) continue;
			verbs_poll(flow->queue);
			all = false;
		}
		if (all) return true;
		if (!patient(run)) return false;
	}
}

static void begin_step(ring_run *run) {
	if (run->times) run->began = now();
	dawdle(run);
	for (int i = 0; i < run->count; i++) {
		ring_flow *flow = run->flows[i];
		flow->pending = flow->message;
		flow->pending.to.address += run->progress % 2 * flow->stride;
		flow->pending.stamp = ++flow->told;
		flow->pending.quiet = run->progress + 1 < run->steps;
	}
	run->begun = true;
}

bool ring_steps(ring_run *run, int64_t slice) {
	run->until = now() + slice;
	while (run->progress < run->steps) {
		if (run->answers && !await(run, answered)) return false;
		if (!run->begun) begin_step(run);
		if (!await(run, posted) || !await(run, answered)) return false;
		int64_t end = now();
		if (run->times) run->times[run->progress] = end - run->began;
		for (int i = 0; i < run->count; i++) run->flows[i]->heard++;
		run->progress++;
		run->begun = false;
		run->spins = 0;
		if (end >= run->until) return false;
	}
	return await(run, acknowledged);
}

// feed posts a few messages, so that the other flows get their turn.
static void feed(ring_run *run, ring_flow *flow) {
	const verbs_queue *queue = flow->queue;
	const uint64_t between_completions = (run->window + 3) / 4;
	for (int i = 0; posted(flow) && !flow->closed && i < 8; i++) {
		if (run->closing) {
			flow->pending = (verbs_send){.signal = flow->message.signal, .stamp = ++flow->told};
			flow->closed = true;
		} else if (queue->posted - queue->completed < run->window) {
			dawdle(run);
			flow->pending = flow->message;
			flow->pending.signal.address = 0;
			flow->pending.quiet = ++flow->messages % between_completions != 0;
			run->progress++;
			run->spins = 0;
		} else {
			return;
		}
	}
}

// advance moves a flow's stream on, and says whether it is over both ways.
static bool advance(ring_run *run, ring_flow *flow) {
	verbs_poll(flow->queue);
	if (flow->sends && !flow->elapsed) {
		feed(run, flow);
		if (!flow->closed || !verbs_all_posted(&flow->pending) || !acknowledged(flow)) return false;
		flow->elapsed = now() - run->began;
	}
	return !flow->receives || signalled(flow);
}

bool ring_stream(ring_run *run, int64_t slice) {
	run->until = now() + slice;
	if (!run->begun) run->began = run->until - slice;
	run->begun = true;
	for (;;) {
		bool over = true, enough = true;
		for (int i = 0; i < run->count; i++) {
			ring_flow *flow = run->flows[i];
			if (flow->queue->status) continue;
			over &= advance(run, flow);
			enough &= !flow->sends || flow->messages >= run->steps;
		}
		if (over) break;
		// All flows stop together, so that none has the ring to itself at the end.
		int64_t time = now();
		run->closing |= enough && time - run->began >= run->span;
		if (time >= run->until || !patient(run)) return false;
	}
	for (int i = 0; i < run->count; i++) run->flows[i]->heard += run->flows[i]->receives;
	return true;
}

void ring_pulse(ring_flow *flow) {
	verbs_poll(flow->queue);
	if (flow->queue->completed == flow->queue->reported) verbs_post(flow->queue, &(verbs_send){.signal = flow->pulse});
}
