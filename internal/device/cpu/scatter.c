// A packed row is stored in two parts. Its body, the channels that fill whole
// groups or lines, goes from registers straight to every target. Its trailer,
// the rest up to the stride, is put together in scratch and copied, so that it
// too can be stored as whole lines.

#include <string.h>

#include "driver.h"

// Laid out as device.Label.
struct label {
	uint32_t token, pick, source, stamp;
};

// scatter_bf16 returns the size of the body.
static int64_t scatter_bf16(const struct kernel_set *kernels, const struct scatter_job *job, const uint16_t *x,
                            struct targets to, uint8_t *scratch) {
	int64_t size = 2 * job->hidden, body = size / LINE * LINE;
	kernels->replicate(to, (const uint8_t *)x, body / LINE);
	memcpy(scratch + body, (const uint8_t *)x + body, size - body);
	return body;
}

// scatter_fp8 returns the size of the body.
static int64_t scatter_fp8(const struct kernel_set *kernels, const struct scatter_job *job, const uint16_t *x,
                           struct targets to, uint8_t *scratch) {
	bool pow2 = job->encoding == ENCODE_FP8_POW2;
	int64_t groups = job->hidden / GROUP, body = groups * GROUP, rest = job->hidden - body;
	float *scales = (float *)(scratch + job->scales_at);
	kernels->quantise(to, scales, x, groups, pow2);
	if (rest > 0) {
		// Zeros fill a short group out without changing its amax.
		uint16_t padded[GROUP] = {0};
		uint8_t codes[GROUP], *row = codes;
		memcpy(padded, x + body, 2 * rest);
		kernels->quantise((struct targets){.rows = &row, .count = 1}, scales + groups, padded, 1, pow2);
		memcpy(scratch + body, codes, rest);
	}
	return body;
}

static void store_trailer(const struct kernel_set *kernels, uint8_t *to, const uint8_t *from, int64_t size, bool stream) {
	if (stream)
		kernels->replicate((struct targets){.rows = &to, .count = 1, .stream = true}, from, size / LINE);
	else
		memcpy(to, from, size);
}

void epbench_cpu_scatter(const struct kernel_set *kernels, const struct scatter_job *job, const uint64_t *addresses,
                         uint8_t *scratch) {
	uint8_t *rows[MAX_FANOUT];
	uint32_t picks[MAX_FANOUT];
	for (int64_t token = 0; token < job->tokens; token++, addresses += job->fanout) {
		struct targets to = {.rows = rows, .stream = job->stream && job->packed_stride % LINE == 0};
		for (int pick = 0; pick < job->fanout; pick++) {
			if (addresses[pick] == 0)
				continue;
			to.stream &= addresses[pick] % LINE == 0;
			rows[to.count] = (uint8_t *)addresses[pick];
			picks[to.count++] = pick;
		}
		if (to.count == 0)
			continue;

		const uint16_t *x = (const uint16_t *)(job->input + token * job->wide_stride);
		int64_t body = job->encoding == ENCODE_BF16 ? scatter_bf16(kernels, job, x, to, scratch)
		                                            : scatter_fp8(kernels, job, x, to, scratch);
		for (int i = 0; i < to.count; i++) {
			struct label label = {token, picks[i], job->source, job->stamp};
			memcpy(scratch + job->label_at, &label, sizeof label);
			store_trailer(kernels, rows[i] + body, scratch + body, job->packed_stride - body, to.stream);
		}
	}
	publish_stores();
}
