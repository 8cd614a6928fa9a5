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
	int64_t tokens, hidden, scales_at, label_at, packed_stride, wide_stride;
	uint64_t input;
	uint32_t source, stamp;
	bool stream; // store past the caches where rows are aligned for it
};

struct reduce_job {
	int fanout;
	int64_t tokens, hidden, wide_stride;
	uint64_t weights, output;
	bool stream;
};

// Laid out as device.Copy.
struct copy {
	uint64_t to, from;
	int64_t size;
};

// scratch has room for a packed row.
void epbench_cpu_scatter(const struct kernel_set *kernels, const struct scatter_job *job, const uint64_t *addresses,
                         uint8_t *scratch);
void epbench_cpu_reduce(const struct kernel_set *kernels, const struct reduce_job *job, const uint64_t *addresses);
void epbench_cpu_copy(const struct copy *copies, int64_t count);

// publish_stores orders a kernel's stores before whatever signal follows them.
static inline void publish_stores(void) {
#ifdef __x86_64__
	__asm__ volatile("sfence" ::: "memory"); // streaming stores escape x86's usual order
#else
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
