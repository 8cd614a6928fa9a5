// The kernels. Run scripts/ptx.sh after any change.
//
// Each is bound by memory, so each gives a thread one 16-byte vector of a row:
// a warp then touches 512 adjacent bytes, and a few tokens already fill a GPU.
// Nothing here is static, which would put a changing hash into the PTX.
#include "kernels.h"
#include "numbers.cuh"

// All memory goes through load and store. The stand-in driver has its own pair,
// which checks each address.
#ifdef __CUDACC__
template <typename T>
INLINE T load(uint64_t address) {
	return __ldg(reinterpret_cast<const T *>(address));
}

template <typename T>
INLINE void store(uint64_t address, T value) {
	*static_cast<T *>(__cvta_global_to_generic(address)) = value;
}
#endif

// A thread asks for this many things before it uses the first, to overlap
// their latency.
constexpr uint32_t BATCH = 8;

// A position is the part of a row_grid that falls to one thread.
struct position {
	uint64_t token, vector;
};

INLINE position locate(const row_grid &grid) {
	uint64_t thread = uint64_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
	uint64_t token = thread / grid.token_threads;
	return {token, thread - token * grid.token_threads};
}

// load_rows gives a batch of a token's addresses, with 0 past the last.
INLINE void load_rows(const row_grid &grid, uint64_t token, uint32_t first, uint64_t *rows) {
	uint64_t table = grid.rows + (token * grid.fanout + first) * sizeof(uint64_t);
#pragma unroll
	for (uint32_t i = 0; i < BATCH; i++)
		rows[i] = first + i < grid.fanout ? load<uint64_t>(table + i * sizeof(uint64_t)) : 0;
}

// store_copies puts a vector, and any scale or label that is this thread's to
// store, into each of a token's rows.
INLINE void store_copies(const scatter_args &a, position at, uint4 vector, bool has_scale, float scale) {
	for (uint32_t first = 0; first < a.grid.fanout; first += BATCH) {
		uint64_t rows[BATCH];
		load_rows(a.grid, at.token, first, rows);
#pragma unroll
		for (uint32_t i = 0; i < BATCH; i++) {
			if (rows[i] == 0) continue;
			store(rows[i] + at.vector * VECTOR_BYTES, vector);
			if (has_scale) store(rows[i] + a.scales_at + at.vector / GROUP_THREADS * sizeof(float), scale);
			if (at.vector == 0) store(rows[i] + a.label_at, make_uint4(uint32_t(at.token), first + i, a.source, a.stamp));
		}
	}
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) scatter_bf16(const scatter_args a) {
	position at = locate(a.grid);
	if (at.token >= a.grid.tokens) return;
	store_copies(a, at, load<uint4>(a.in + at.token * a.grid.wide_stride + at.vector * VECTOR_BYTES), false, 0);
}

// load_channels gives the `count` channels at an address, and zeros after them.
INLINE void load_channels(uint64_t address, int64_t count, float *x) {
	uint4 low = make_uint4(0, 0, 0, 0), high = low;
	if (count > 0) low = load<uint4>(address);
	if (count > WIDE_CHANNELS) high = load<uint4>(address + VECTOR_BYTES);
	widen(low, x);
	widen(high, x + WIDE_CHANNELS);
	if (count >= FP8_CHANNELS) return;
#pragma unroll
	for (int i = 0; i < FP8_CHANNELS; i++)
		if (i >= count) x[i] = 0;
}

// group_amax must be reached by every thread of a warp.
INLINE float group_amax(const float *x) {
	float amax = 1e-4f;
#pragma unroll
	for (int i = 0; i < FP8_CHANNELS; i++) amax = fmaxf(amax, fabsf(x[i]));
#pragma unroll
	for (int lanes = GROUP_THREADS / 2; lanes > 0; lanes /= 2)
		amax = fmaxf(amax, __shfl_xor_sync(0xffffffffu, amax, lanes));
	return amax;
}

// token_threads is a multiple of GROUP_THREADS, so no group straddles a warp.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) scatter_fp8(const scatter_args a) {
	position at = locate(a.grid);
	uint64_t channel = at.vector * FP8_CHANNELS;
	int64_t remaining = at.token < a.grid.tokens ? int64_t(a.hidden - channel) : 0;

	float x[FP8_CHANNELS];
	load_channels(a.in + at.token * a.grid.wide_stride + 2 * channel, remaining, x);
	float amax = group_amax(x);
	if (remaining <= 0) return;

	float scale = __fmul_rn(amax, 1.0f / E4M3_MAX);
	if (a.pow2_scales) scale = round_up_to_power_of_two(scale);
	// The reciprocal of a power of two is exact, so multiplying by it is dividing.
	float factor = a.pow2_scales ? __fdiv_rn(1.0f, scale) : __fdiv_rn(E4M3_MAX, amax);

	uint4 vector = make_uint4(scaled_e4m3x4(x, factor), scaled_e4m3x4(x + 4, factor),
	                          scaled_e4m3x4(x + 8, factor), scaled_e4m3x4(x + 12, factor));
	store_copies(a, at, vector, at.vector % GROUP_THREADS == 0, scale);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) reduce(const reduce_args a) {
	position at = locate(a.grid);
	if (at.token >= a.grid.tokens) return;

	float sum[WIDE_CHANNELS] = {};
	for (uint32_t first = 0; first < a.grid.fanout; first += BATCH) {
		uint64_t rows[BATCH];
		uint4 vectors[BATCH] = {};
		float weights[BATCH] = {};
		load_rows(a.grid, at.token, first, rows);
#pragma unroll
		for (uint32_t i = 0; i < BATCH; i++) {
			if (rows[i] == 0) continue;
			vectors[i] = load<uint4>(rows[i] + at.vector * VECTOR_BYTES);
			weights[i] = load<float>(a.weights + (at.token * a.grid.fanout + first + i) * sizeof(float));
		}
#pragma unroll
		for (uint32_t i = 0; i < BATCH; i++) {
			if (rows[i] == 0) continue;
			float y[WIDE_CHANNELS];
			widen(vectors[i], y);
#pragma unroll
			for (int c = 0; c < WIDE_CHANNELS; c++) sum[c] = __fmaf_rn(y[c], weights[i], sum[c]);
		}
	}
	store(a.out + at.token * a.grid.wide_stride + at.vector * VECTOR_BYTES,
	      make_uint4(bf16x2(sum), bf16x2(sum + 2), bf16x2(sum + 4), bf16x2(sum + 6)));
}

// copy_as moves one block's bytes in units of T, and the ragged ends by bytes.
// The two addresses must be equally far from a multiple of T's size.
template <typename T>
INLINE void copy_as(uint64_t to, uint64_t from, uint32_t size) {
	constexpr uint32_t UNIT = sizeof(T), STEP = BLOCK_THREADS * UNIT;
	constexpr uint32_t DEPTH = COPY_BLOCK_BYTES / BLOCK_THREADS / VECTOR_BYTES;
	uint32_t begin = uint32_t(0 - to) % UNIT;
	if (begin > size) begin = size;
	uint32_t end = size - (size - begin) % UNIT;

	for (uint32_t at = begin + threadIdx.x * UNIT; at < end; at += DEPTH * STEP) {
		T values[DEPTH] = {};
#pragma unroll
		for (uint32_t i = 0; i < DEPTH; i++)
			if (at + i * STEP < end) values[i] = load<T>(from + at + i * STEP);
#pragma unroll
		for (uint32_t i = 0; i < DEPTH; i++)
			if (at + i * STEP < end) store(to + at + i * STEP, values[i]);
	}
	if (threadIdx.x < begin) store(to + threadIdx.x, load<uint8_t>(from + threadIdx.x));
	if (end + threadIdx.x < size) store(to + end + threadIdx.x, load<uint8_t>(from + end + threadIdx.x));
}

#define ENTRY_FIELD(args, index, field) \
	load<uint64_t>((args).entries + (index) * sizeof(copy_entry) + offsetof(copy_entry, field))

// entry_of_block finds the last entry that starts at or before this block.
INLINE uint64_t entry_of_block(const copy_args &a) {
	if (gridDim.x == a.count) return blockIdx.x;
	uint64_t low = 0, high = a.count;
	while (high - low > 1) {
		uint64_t middle = (low + high) / 2;
		if (ENTRY_FIELD(a, middle, first_block) <= blockIdx.x)
			low = middle;
		else
			high = middle;
	}
	return low;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) copy_list(const copy_args a) {
	uint64_t entry = entry_of_block(a);
	uint64_t skipped = (blockIdx.x - ENTRY_FIELD(a, entry, first_block)) * COPY_BLOCK_BYTES;
	uint64_t to = ENTRY_FIELD(a, entry, to) + skipped, from = ENTRY_FIELD(a, entry, from) + skipped;
	uint64_t remaining = ENTRY_FIELD(a, entry, size) - skipped;
	uint32_t size = remaining < COPY_BLOCK_BYTES ? uint32_t(remaining) : uint32_t(COPY_BLOCK_BYTES);

	if ((to - from) % sizeof(uint4) == 0)
		copy_as<uint4>(to, from, size);
	else if ((to - from) % sizeof(uint32_t) == 0)
		copy_as<uint32_t>(to, from, size);
	else
		copy_as<uint8_t>(to, from, size);
}
