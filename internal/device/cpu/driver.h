// The entry points: loops over tokens, the same for every instruction set.
#pragma once

#include "kernels.h"

enum { MAX_FANOUT = 256 };

enum encoding { ENCODE_FP8, ENCODE_FP8_POW2, ENCODE_BF16 };

// The jobs mirror device.Scatter and device.Reduce. Their tables of addresses
// travel beside them, since cgo forbids a Go pointer inside an argument.
struct scatter_job {
	enum encoding encoding;
	int fanout;
	int64_t hidden, scales_at, label_at, wide_stride, tokens;
	uint64_t input;
	uint32_t source, stamp;
};

struct reduce_job {
	int fanout;
	int64_t hidden, wide_stride, tokens;
	uint64_t weights, output;
};

// Laid out as device.Copy.
struct copy {
	uint64_t to, from;
	int64_t size;
};

void epbench_cpu_scatter(const struct kernel_set *kernels, const struct scatter_job *job, const uint64_t *rows);
void epbench_cpu_reduce(const struct kernel_set *kernels, const struct reduce_job *job, const uint64_t *rows);
void epbench_cpu_copy(const struct copy *copies, int64_t count);
