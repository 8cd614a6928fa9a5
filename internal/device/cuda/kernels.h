// What the kernels and the code that launches them agree on.
#ifndef EPBENCH_KERNELS_H
#define EPBENCH_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum {
	// Small blocks spread even one token over several multiprocessors.
	BLOCK_THREADS = 128,
	VECTOR_BYTES = 16,
	WIDE_CHANNELS = 8,  // BF16 channels in a vector
	FP8_CHANNELS = 16,  // FP8 channels in a vector
	GROUP_THREADS = 8,  // threads whose FP8 vectors share a scale
	COPY_BLOCK_BYTES = 8192,
	LINE_BYTES = 128,
	// The FP8 scatter has larger blocks, so that a block's scales fill a line.
	FP8_BLOCK_THREADS = LINE_BYTES / sizeof(float) * GROUP_THREADS,
	WARP_THREADS = 32,
	// Every launch pays for all of its arguments, so they hold no more than a decode
	// step needs: 128 tokens at top-16. Drivers before 530 would take only 4 KiB.
	INLINE_ROWS = 2048,
	INLINE_COPIES = 32,
};

// A row_grid gives a thread to each vector of each token.
typedef struct {
	uint64_t tokens;
	uint64_t token_threads;
	uint64_t wide_stride;
	uint64_t rows;  // the address of uint64_t[tokens][fanout], unless they are inline
	uint32_t fanout;
} row_grid;

typedef struct {
	row_grid grid;
	uint64_t in;
	uint64_t hidden, scales_at, label_at, packed_stride;
	uint64_t stamp_base;  // the address of a word to add to the stamp, or 0
	uint32_t source, stamp;
	uint32_t pow2_scales;
} scatter_args;

typedef struct {
	row_grid grid;
	uint64_t weights, out;
} reduce_args;

typedef struct {
	uint64_t to, from, size;
	uint64_t first_block;  // the blocks of all earlier entries
} copy_entry;

typedef struct {
	uint64_t entries;  // the address of copy_entry[count], none of them empty
	uint64_t count;
} copy_args;

// An inline_table travels among a kernel's arguments, and so needs no upload.
// The grid's first blocks each make one of its copies, which are of whole words.
typedef struct {
	uint32_t copy_count;
	struct {
		uint64_t to, from, size;
	} copies[INLINE_COPIES];
	uint64_t rows[INLINE_ROWS];
} inline_table;

typedef struct {
	scatter_args args;
	inline_table table;
} inline_scatter_args;

typedef struct {
	reduce_args args;
	inline_table table;
} inline_reduce_args;

#endif
