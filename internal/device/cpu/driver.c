#include "driver.h"

enum { CHUNK = 32 * GROUP };

void epbench_cpu_scatter(const struct kernel_set *kernels, const struct scatter_job *job, const uint64_t *rows) {
	_Alignas(64) uint8_t codes[CHUNK];
	float scales[CHUNK / GROUP];
	bool pow2 = job->encoding == ENCODE_FP8_POW2;
	for (int64_t token = 0; token < job->tokens; token++, rows += job->fanout) {
		const uint16_t *x = (const uint16_t *)(job->input + token * job->wide_stride);
		for (int64_t at = 0; at < job->hidden && job->encoding != ENCODE_BF16; at += CHUNK) {
			int64_t size = job->hidden - at < CHUNK ? job->hidden - at : CHUNK, groups = size / GROUP;
			kernels->quantise(x + at, groups, pow2, codes, scales);
			if (size % GROUP) {
				uint16_t padded[GROUP] = {0};
				memcpy(padded, x + at + groups * GROUP, size % GROUP * 2);
				kernels->quantise(padded, 1, pow2, codes + groups * GROUP, scales + groups);
				groups++;
			}
			for (int k = 0; k < job->fanout; k++)
				if (rows[k]) {
					memcpy((uint8_t *)rows[k] + at, codes, size);
					memcpy((uint8_t *)rows[k] + job->scales_at + at / GROUP * 4, scales, groups * 4);
				}
		}
		for (int k = 0; k < job->fanout; k++)
			if (rows[k]) {
				uint32_t label[] = {token, k, job->source, job->stamp};
				if (job->encoding == ENCODE_BF16)
					memcpy((uint8_t *)rows[k], x, job->hidden * 2);
				memcpy((uint8_t *)rows[k] + job->label_at, label, sizeof label);
			}
	}
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void epbench_cpu_reduce(const struct kernel_set *kernels, const struct reduce_job *job, const uint64_t *rows) {
	const uint16_t *live[MAX_FANOUT];
	float live_weights[MAX_FANOUT];
	const float *weights = (const float *)job->weights;
	if (job->hidden < REDUCE_BLOCK)
		kernels = &epbench_cpu_scalar;
	for (int64_t token = 0; token < job->tokens; token++, rows += job->fanout, weights += job->fanout) {
		struct terms terms = {0, live, live_weights};
		for (int k = 0; k < job->fanout; k++)
			if (rows[k]) {
				live[terms.count] = (const uint16_t *)rows[k];
				live_weights[terms.count++] = weights[k];
			}
		uint16_t *out = (uint16_t *)(job->output + token * job->wide_stride);
		int64_t rest = job->hidden < REDUCE_BLOCK ? 0 : job->hidden % REDUCE_BLOCK;
		kernels->reduce(&terms, 0, job->hidden - rest, out);
		if (rest)
			kernels->reduce(&terms, job->hidden - REDUCE_BLOCK, job->hidden, out);
	}
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void epbench_cpu_copy(const struct copy *copies, int64_t count) {
	for (int64_t i = 0; i < count; i++)
		memmove((void *)copies[i].to, (const void *)copies[i].from, copies[i].size);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}
