// Running a kernel, with a fiber for each thread that has to wait for another.
//
// The order is one that a GPU may choose and careless code does not expect:
// blocks run in a seeded order, and a warp runs as far as it can before the next one
// starts, last first in even blocks. So a missing __syncthreads reads stale data.
#include "grid.h"

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <numeric>

#include "fiber.h"
#include "memory.h"

dim1 threadIdx, blockIdx, blockDim, gridDim;

namespace fake {

Window windows[WINDOWS];
bool block_has_waited;

namespace {

constexpr unsigned WARP = 32;
// Not a power of two, or the tops of all stacks would share a few cache sets.
constexpr size_t STACK = (64 << 10) + 576;

enum class State { fresh, runnable, at_shuffle, at_barrier, parked, done };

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

// The blocks run one at a time, each a stride after the last, round the end of the grid.
unsigned blocks_left, block_stride;
bool block_is_parked;

// A ballot is a shuffle with this for its source.
constexpr uint32_t EVERY_LANE = ~0u;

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
	uint32_t votes = 0;
	for (unsigned lane = 0; lane < WARP; lane++) votes |= uint32_t(threads[begin + lane].offered != 0) << lane & mask;
	for (unsigned lane = 0; lane < WARP; lane++) {
		if (!(mask >> lane & 1)) continue;
		Thread &t = threads[begin + lane];
		if (begin + lane >= warp_end || t.state != State::at_shuffle || t.line != line || t.mask != mask)
			return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, begin + lane, "divergent shuffle: its mask names this thread, which is elsewhere");
		if (t.source != EVERY_LANE && (t.source >= WARP || !(mask >> t.source & 1)))
			return fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, begin + lane, "shuffle from a lane outside the mask");
		t.received = t.source == EVERY_LANE ? votes : threads[begin + t.source].offered;
		t.state = State::runnable;
	}
}

bool is_parked(const Thread &t) { return t.state == State::parked; }

// run_warp returns when each thread is done or at a barrier, or one is parked.
void run_warp(unsigned begin) {
	warp_end = std::min(begin + WARP, blockDim.x);
	for (bool progress = true; progress && !failure;) {
		resume_from(begin, &scheduler);
		if (std::any_of(threads + begin, threads + warp_end, is_parked)) return;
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
	const bool voted = std::any_of(threads, end, [](const Thread &t) { return t.offered != 0; });
	for (Thread *t = threads; t < end && !failure; t++) {
		if (t->state != State::at_barrier || t->line != first->line)
			fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, unsigned(t - threads), "divergent __syncthreads: this thread is elsewhere");
		t->received = voted;
		t->state = State::runnable;
	}
	return true;
}

// run_block starts a block or carries on with a parked one, until it ends or parks.
void run_block() {
	if (!block_is_parked) block_has_waited = false;
	for (Thread *t = threads; t < threads + blockDim.x; t++) {
		if (!block_is_parked) t->state = State::fresh;
		if (is_parked(*t)) t->state = State::runnable;
	}
	const unsigned warps = (blockDim.x + WARP - 1) / WARP;
	do {
		for (unsigned i = 0; i < warps; i++) run_warp(WARP * (blockIdx.x % 2 ? i : warps - 1 - i));
		block_is_parked = !failure && std::any_of(threads, threads + blockDim.x, is_parked);
	} while (!failure && !block_is_parked && finish_barrier());
}

void start_grid(const Kernel &to_run, unsigned blocks, unsigned block_threads, const void *args) {
	static unsigned seed = unsigned(fake_setting("FAKE_GPU_SEED", 1));
	kernel = &to_run;
	kernel_args = args;
	failure = CUDA_SUCCESS;
	gridDim.x = blocks_left = blocks;
	blockDim.x = block_threads;
	blockIdx.x = rand_r(&seed) % blocks;
	do block_stride = 1 + rand_r(&seed) % blocks;
	while (std::gcd(block_stride, blocks) != 1);
	std::fill(windows, windows + WINDOWS, Window{});
}

void end_kernel(CUresult code, const char *what) {
	fail(code, threadIdx.x, what);
	switch_fiber(&threads[threadIdx.x].fiber, scheduler);
}

uint32_t wait_for_warp(uint32_t mask, uint32_t value, uint32_t source, int line) {
	Thread &t = threads[threadIdx.x];
	t.mask = mask;
	t.source = source;
	t.offered = value;
	wait(State::at_shuffle, line);
	return t.received;
}

}  // namespace

void open_window(Window &window, uint64_t address, uint64_t size) {
	const Allocation *a = allocation_at(address);
	bool aligned = address % size == 0;
	if (aligned && a && address - a->address + size <= a->size && (a->kind == Kind::pinned || a->context == current())) {
		window = {a->address, a->size, a->bytes, a->kind != Kind::device || a->file >= 0};
		return;
	}
	char what[128];
	snprintf(what, sizeof what, "%" PRIu64 "-byte access at %#" PRIx64 " is %s", size, address,
	         aligned ? "outside device and pinned memory" : "misaligned");
	end_kernel(aligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS, what);
}

char *reach_cached(char *bytes, uint64_t size, Access access) {
	if (access == Access::read_only && block_has_waited)
		end_kernel(CUDA_ERROR_ILLEGAL_ADDRESS, "a read-only load after a wait, which no acquire orders");
	return cached(bytes, size, access == Access::storing);
}

uint32_t shuffle_xor(uint32_t mask, uint32_t value, int lanes, int line) {
	return wait_for_warp(mask, value, threadIdx.x % WARP ^ lanes, line);
}

uint32_t ballot(uint32_t mask, bool vote, int line) { return wait_for_warp(mask, vote, EVERY_LANE, line); }

bool barrier(bool vote, int line) {
	Thread &t = threads[threadIdx.x];
	t.offered = vote;
	wait(State::at_barrier, line);
	return t.received;
}

void park() { wait(State::parked, 0); }

uint64_t timer() {
	static const uint64_t rate = fake_setting("FAKE_GPU_TIMER_RATE", 1);
	return rate * std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

CUresult run_grid(const Kernel &to_run, unsigned blocks, unsigned block_threads, const void *args) {
	// There is one set of fibers, so a parked kernel holds up those of other streams.
	if (block_is_parked && args != kernel_args) return CUDA_ERROR_NOT_READY;
	if (!block_is_parked) start_grid(to_run, blocks, block_threads, args);
	for (; blocks_left > 0 && !failure; blocks_left--) {
		run_block();
		if (block_is_parked) return CUDA_ERROR_NOT_READY;
		blockIdx.x = (blockIdx.x + block_stride) % blocks;
	}
	return failure;
}

}  // namespace fake
