// The loops over one row, which each instruction set compiles from loops.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	LINE = 64,         // bytes in a cache line, the unit of every store
	GROUP = 128,       // channels that share a scale
	REDUCE_BLOCK = 64, // channels summed at a time
};

// Targets are the rows that each receive a copy.
struct targets {
	uint8_t *const *rows;
	int count;
	bool stream; // store past the caches; the rows must be aligned to a LINE
};

// A term is one row of a weighted sum.
struct term {
	const uint16_t *row;
	const uint16_t *upcoming; // prefetched in step with the row, and never read
	float weight;
};

struct kernel_set {
	// quantise stores the codes of whole groups at each target, and their scales once.
	void (*quantise)(struct targets to, float *scales, const uint16_t *x, int64_t groups, bool pow2);
	// replicate stores whole lines at each target.
	void (*replicate)(struct targets to, const uint8_t *from, int64_t lines);
	// reduce sums channels [begin, end), which are whole blocks.
	void (*reduce)(uint16_t *out, bool stream, const struct term *terms, int count, int64_t begin, int64_t end);
};

extern const struct kernel_set epbench_cpu_scalar, epbench_cpu_avx2, epbench_cpu_avx512, epbench_cpu_neon;
