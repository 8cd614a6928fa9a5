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
};

// A row_grid gives a thread to each vector of each token.
typedef struct {
	uint64_t tokens;
	uint64_t token_threads;
	uint64_t wide_stride;
	uint64_t rows;  // the address of uint64_t[tokens][fanout]
	uint32_t fanout;
} row_grid;

typedef struct {
	row_grid grid;
	uint64_t in;
	uint64_t hidden, scales_at, label_at;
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

#endif
