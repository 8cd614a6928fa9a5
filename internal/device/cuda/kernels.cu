// The kernels. Run scripts/ptx.sh after any change.
//
// Each is bound by memory, so each gives a thread one 16-byte vector of a row:
// a warp then touches 512 adjacent bytes, and a few tokens already fill a GPU.
// Nothing here is static, which would put a changing hash into the PTX.
#include "kernels.h"
#include "numbers.cuh"

#include "access.cuh"

// A thread asks for this many things before it uses the first, to overlap
// their latency.
constexpr uint32_t BATCH = 8;

// The kernels take their row addresses from a stored_rows or from an inline_table's array.
struct stored_rows {
	uint64_t address;
	INLINE uint64_t operator[](uint64_t pick) const { return load<uint64_t>(address + pick * sizeof(uint64_t)); }
};

// A position is the part of a row_grid that falls to one thread.
struct position {
	uint64_t token, vector;
};

INLINE position locate(const row_grid &grid, uint32_t block) {
	uint64_t thread = uint64_t(block) * blockDim.x + threadIdx.x;
	uint64_t token = thread / grid.token_threads;
	return {token, thread - token * grid.token_threads};
}

// load_rows gives a batch of a token's addresses, with 0 past the last.
template <typename Table>
INLINE void load_rows(const row_grid &grid, const Table &table, uint64_t token, uint32_t first, uint64_t *rows) {
#pragma unroll
	for (uint32_t i = 0; i < BATCH; i++) rows[i] = first + i < grid.fanout ? table[token * grid.fanout + first + i] : 0;
}

// store_copies puts a vector into each of a token's rows. The caller has loaded the first
// batch of addresses, so that their latency overlaps that of the token.
template <typename Table>
INLINE void store_copies(const row_grid &grid, const Table &table, position at, uint64_t *rows, uint4 vector) {
	for (uint32_t next = BATCH;; next += BATCH) {
#pragma unroll
		for (uint32_t i = 0; i < BATCH; i++)
			if (rows[i] != 0) store(rows[i] + at.vector * VECTOR_BYTES, vector);
		if (next >= grid.fanout) return;
		load_rows(grid, table, at.token, next, rows);
	}
}

INLINE uint4 label(const scatter_args &a, uint64_t token, uint32_t pick) {
	uint32_t stamp = a.stamp + (a.stamp_base != 0 ? load<uint32_t>(a.stamp_base) : 0);
	return make_uint4(uint32_t(token), pick, a.source, stamp);
}

template <typename Table>
INLINE void scatter_bf16_block(const scatter_args &a, const Table &table, uint32_t block) {
	position at = locate(a.grid, block);
	if (at.token >= a.grid.tokens) return;
	uint64_t rows[BATCH];
	load_rows(a.grid, table, at.token, 0, rows);
	store_copies(a.grid, table, at, rows, load<uint4>(a.in + at.token * a.grid.wide_stride + at.vector * VECTOR_BYTES));

	for (uint64_t pick = at.vector; pick < a.grid.fanout; pick += a.grid.token_threads) {
		uint64_t row = table[at.token * a.grid.fanout + pick];
		if (row != 0) store(row + a.label_at, label(a, at.token, uint32_t(pick)));
	}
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

// store_scales puts a block's scales into each of its token's rows. A token's last block
// adds the label and the padding, since a link carries a whole line more cheaply than its parts.
template <typename Table>
INLINE void store_scales(const scatter_args &a, const Table &table, position at, const float *scales) {
	uint64_t first_vector = at.vector - threadIdx.x;
	uint64_t begin = a.scales_at + first_vector / GROUP_THREADS * sizeof(float);
	bool last_block = first_vector + blockDim.x == a.grid.token_threads;
	uint32_t vectors = (last_block ? uint32_t(a.packed_stride - begin) : uint32_t(LINE_BYTES)) / VECTOR_BYTES;

	for (uint32_t i = threadIdx.x; i < a.grid.fanout * vectors; i += blockDim.x) {
		uint32_t pick = i / vectors, vector = i % vectors;
		uint64_t row = table[at.token * a.grid.fanout + pick], offset = begin + vector * VECTOR_BYTES;
		uint4 value = make_uint4(0, 0, 0, 0);
		if (offset < a.label_at) {
			const float *four = scales + 4 * vector;
			value = make_uint4(__float_as_uint(four[0]), __float_as_uint(four[1]),
			                   __float_as_uint(four[2]), __float_as_uint(four[3]));
		} else if (offset == a.label_at) {
			value = label(a, at.token, pick);
		}
		if (row != 0) store(row + offset, value);
	}
}

// Blocks are whole warps and token_threads is whole blocks, so a block lies within one
// token and a group within one warp. A token with several blocks has the largest kind.
template <typename Table>
INLINE void scatter_fp8_block(const scatter_args &a, const Table &table, uint32_t block) {
	__shared__ float scales[FP8_BLOCK_THREADS / GROUP_THREADS];
	position at = locate(a.grid, block);
	uint64_t channel = at.vector * FP8_CHANNELS;
	int64_t remaining = int64_t(a.hidden - channel);

	uint64_t rows[BATCH];
	load_rows(a.grid, table, at.token, 0, rows);
	float x[FP8_CHANNELS];
	load_channels(a.in + at.token * a.grid.wide_stride + 2 * channel, remaining, x);
	float amax = group_amax(x);

	float scale = __fmul_rn(amax, 1.0f / E4M3_MAX);
	if (a.pow2_scales) scale = round_up_to_power_of_two(scale);
	if (threadIdx.x % GROUP_THREADS == 0) scales[threadIdx.x / GROUP_THREADS] = scale;
	if (remaining > 0) {
		// The reciprocal of a power of two is exact, so multiplying by it is dividing.
		float factor = a.pow2_scales ? __fdiv_rn(1.0f, scale) : __fdiv_rn(E4M3_MAX, amax);
		uint4 vector = make_uint4(scaled_e4m3x4(x, factor), scaled_e4m3x4(x + 4, factor),
		                          scaled_e4m3x4(x + 8, factor), scaled_e4m3x4(x + 12, factor));
		store_copies(a.grid, table, at, rows, vector);
	}
	__syncthreads();
	store_scales(a, table, at, scales);
}

template <typename Table>
INLINE void reduce_block(const reduce_args &a, const Table &table, uint32_t block) {
	position at = locate(a.grid, block);
	if (at.token >= a.grid.tokens) return;

	float sum[WIDE_CHANNELS] = {};
	for (uint32_t first = 0; first < a.grid.fanout; first += BATCH) {
		uint64_t rows[BATCH];
		uint4 vectors[BATCH] = {};
		float weights[BATCH] = {};
		load_rows(a.grid, table, at.token, first, rows);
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

#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

// Left to itself, ptxas spills registers on some GPUs to fit more of these on a multiprocessor.
constexpr int FP8_BLOCKS = 4;

KERNEL(FP8_BLOCK_THREADS, FP8_BLOCKS) scatter_fp8(const scatter_args a) {
	scatter_fp8_block(a, stored_rows{a.grid.rows}, blockIdx.x);
}

KERNEL(BLOCK_THREADS) scatter_bf16(const scatter_args a) {
	scatter_bf16_block(a, stored_rows{a.grid.rows}, blockIdx.x);
}

KERNEL(BLOCK_THREADS) reduce(const reduce_args a) { reduce_block(a, stored_rows{a.grid.rows}, blockIdx.x); }

// copy_inline makes the copy that falls to this block, and says whether there was one.
INLINE bool copy_inline(const inline_table &table) {
	if (blockIdx.x >= table.copy_count) return false;
	const auto &copy = table.copies[blockIdx.x];
	for (uint64_t at = threadIdx.x * sizeof(uint32_t); at < copy.size; at += blockDim.x * sizeof(uint32_t))
		store(copy.to + at, load<uint32_t>(copy.from + at));
	return true;
}

// Without __grid_constant__, each thread could be given its own copy of the table.
KERNEL(FP8_BLOCK_THREADS, FP8_BLOCKS) scatter_fp8_inline(const __grid_constant__ inline_scatter_args a) {
	if (!copy_inline(a.table)) scatter_fp8_block(a.args, a.table.rows, blockIdx.x - a.table.copy_count);
}

KERNEL(BLOCK_THREADS) scatter_bf16_inline(const __grid_constant__ inline_scatter_args a) {
	if (!copy_inline(a.table)) scatter_bf16_block(a.args, a.table.rows, blockIdx.x - a.table.copy_count);
}

KERNEL(BLOCK_THREADS) reduce_inline(const __grid_constant__ inline_reduce_args a) {
	if (!copy_inline(a.table)) reduce_block(a.args, a.table.rows, blockIdx.x - a.table.copy_count);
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

KERNEL(BLOCK_THREADS) copy_list(const copy_args a) {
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

#include "resident.cuh"
