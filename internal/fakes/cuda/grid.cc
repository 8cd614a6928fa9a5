// Running a kernel, with a fiber for each thread that has to wait for another.
//
// The order is one that a GPU may choose and careless code does not expect:
// blocks run last first, and a warp runs as far as it can before the next one
// starts, last first in even blocks. So a missing __syncthreads reads stale data.
#include "grid.h"

#include <algorithm>
#include <cinttypes>

#include "fiber.h"
#include "memory.h"

dim1 threadIdx, blockIdx, blockDim, gridDim;

namespace fake {

Window windows[WINDOWS];

namespace {

constexpr unsigned WARP = 32;
// Not a power of two, or the tops of all stacks would share a few cache sets.
constexpr size_t STACK = (64 << 10) + 576;

enum class State { fresh, runnable, at_shuffle, at_barrier, done };

struct Thread {
	State state;
	Fiber fiber;
	int line;  // where it waits
	uint32_t mask, source, offered, received;
};

Thread threads[MAX_BLOCK_THREADS];
alignas(64) char stacks[MAX_BLOCK_THREADS][STACK];

const Kernel *kernel;
const void *kernel_args;
unsigned warp_end;
Fiber scheduler;
CUresult failure;

void fail(CUresult code, unsigned thread, const char *what) {
	failure = complain(code, "%s, block %u, thread %u: %s", kernel->name, blockIdx.x, thread, what);
}

void run_threads();

// resume_from switches to the warp's first thread from `index` on that can run,
// or else to the scheduler.
void resume_from(unsigned index, Fiber *from) {
	for (; index < warp_end; index++) {
		Thread &t = threads[index];
		if (t.state == State::fresh)
			t.fiber = new_fiber(stacks[index] + STACK, run_threads);
		else if (t.state != State::runnable)
			continue;
		threadIdx.x = index;
		return switch_fiber(from, t.fiber);
	}
	if (from != &scheduler) switch_fiber(from, scheduler);
}

// run_threads lets a thread that never waited hand its stack to the next.
void run_threads() {
	for (;;) {
		kernel->call(kernel->function, kernel_args);
		threads[threadIdx.x].state = State::done;
		if (threadIdx.x + 1 == warp_end || threads[threadIdx.x + 1].state != State::fresh) break;
		threadIdx.x++;
	}
	resume_from(threadIdx.x + 1, &threads[threadIdx.x].fiber);
}

void wait(State state, int line) {
	Thread &t = threads[threadIdx.x];
	t.state = state;
	t.line = line;
	resume_from(threadIdx.x + 1, &t.fiber);
}

// finish_shuffle completes the shuffle that thread `first` waits at.
void finish_shuffle(unsigned begin, unsigned first) {
	const uint32_t mask = threads[first].mask;
	const int line = threads[first].line;
	if (!(mask >> (first - begin) & 1)) return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, first, "shuffle with a mask that omits the caller");
	for (unsigned lane = 0; lane < WARP; lane++) {
		if (!(mask >> lane & 1)) continue;
		Thread &t = threads[begin + lane];
		if (begin + lane >= warp_end || t.state != State::at_shuffle || t.line != line || t.mask != mask)
			return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, begin + lane, "divergent shuffle: its mask names this thread, which is elsewhere");
		if (t.source >= WARP || !(mask >> t.source & 1))
			return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, begin + lane, "shuffle from a lane outside the mask");
		t.received = threads[begin + t.source].offered;
		t.state = State::runnable;
	}
}

// run_warp returns when each thread is done or at a barrier.
void run_warp(unsigned begin) {
	warp_end = std::min(begin + WARP, blockDim.x);
	for (bool progress = true; progress && !failure;) {
		resume_from(begin, &scheduler);
		progress = false;
		for (unsigned i = begin; i < warp_end && !failure; i++) {
			if (threads[i].state != State::at_shuffle) continue;
			finish_shuffle(begin, i);
			progress = true;
		}
	}
}

// finish_barrier returns false when no thread waits.
bool finish_barrier() {
	Thread *end = threads + blockDim.x;
	Thread *first = std::find_if(threads, end, [](const Thread &t) { return t.state == State::at_barrier; });
	if (first == end) return false;
	for (Thread *t = threads; t < end && !failure; t++) {
		if (t->state != State::at_barrier || t->line != first->line)
			fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, unsigned(t - threads), "divergent __syncthreads: this thread is elsewhere");
		t->state = State::runnable;
	}
	return true;
}

void run_block() {
	for (unsigned i = 0; i < blockDim.x; i++) threads[i].state = State::fresh;
	const unsigned warps = (blockDim.x + WARP - 1) / WARP;
	do {
		for (unsigned i = 0; i < warps; i++) run_warp(WARP * (blockIdx.x % 2 ? i : warps - 1 - i));
	} while (!failure && finish_barrier());
}

}  // namespace

void open_window(Window &window, uint64_t address, uint64_t size) {
	const Allocation *a = allocation_at(address);
	bool aligned = address % size == 0;
	if (aligned && a && address - a->address + size <= a->size && (a->kind == Kind::pinned || a->context == current())) {
		window = {a->address, a->size, a->bytes};
		return;
	}
	char what[128];
	snprintf(what, sizeof what, "%" PRIu64 "-byte access at %#" PRIx64 " is %s", size, address,
	         aligned ? "outside device and pinned memory" : "misaligned");
	fail(aligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS, threadIdx.x, what);
	switch_fiber(&threads[threadIdx.x].fiber, scheduler);
}

uint32_t shuffle_xor(uint32_t mask, uint32_t value, int lanes, int line) {
	Thread &t = threads[threadIdx.x];
	t.mask = mask;
	t.source = threadIdx.x % WARP ^ lanes;
	t.offered = value;
	wait(State::at_shuffle, line);
	return t.received;
}

void barrier(int line) { wait(State::at_barrier, line); }

CUresult run_grid(const Kernel &to_run, unsigned blocks, unsigned block_threads, const void *args) {
	kernel = &to_run;
	kernel_args = args;
	failure = CUDA_SUCCESS;
	gridDim.x = blocks;
	blockDim.x = block_threads;
	std::fill(windows, windows + WINDOWS, Window{});
	for (blockIdx.x = blocks; blockIdx.x-- > 0 && !failure;) run_block();
	return failure;
}

}  // namespace fake
