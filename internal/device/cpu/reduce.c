#include <math.h>

#include "arithmetic.h"
#include "driver.h"

enum {
	// The most that is prefetched for the next token: it must wait in L2 beside
	// the rows of this one.
	NEXT_TOKEN_BYTES = 256 << 10,
	// Larger tokens prefetch this many channels ahead within their own rows.
	OWN_ROW_LEAD = 1024,
};

// gather_terms returns how many rows a token has.
static int gather_terms(struct term *terms, const struct reduce_job *job, const uint64_t *addresses, int64_t token) {
	const uint64_t *rows = addresses + token * job->fanout;
	const float *weights = (const float *)job->weights + token * job->fanout;
	int count = 0;
	for (int pick = 0; pick < job->fanout; pick++) {
		const uint16_t *row = (const uint16_t *)rows[pick];
		if (row)
			terms[count++] = (struct term){.row = row, .upcoming = row + OWN_ROW_LEAD, .weight = weights[pick]};
	}
	return count;
}

// Hardware prefetchers cannot guess where the next rows are, and start afresh on each page.
static void prefetch_next_token(struct term *terms, int count, const uint64_t *next, int fanout) {
	for (int pick = 0, i = 0; pick < fanout && i < count; pick++)
		if (next[pick])
			terms[i++].upcoming = (const uint16_t *)next[pick];
}

static void reduce_short_row(uint16_t *out, const struct term *terms, int count, int64_t hidden) {
	for (int64_t at = 0; at < hidden; at++) {
		float sum = 0;
		for (int i = 0; i < count; i++)
			sum = fmaf(from_bf16(terms[i].row[at]), terms[i].weight, sum);
		out[at] = to_bf16(sum);
	}
}

void epbench_cpu_reduce(const struct kernel_set *kernels, const struct reduce_job *job, const uint64_t *addresses) {
	struct term terms[MAX_FANOUT];
	int64_t hidden = job->hidden, body = hidden / REDUCE_BLOCK * REDUCE_BLOCK;
	for (int64_t token = 0; token < job->tokens; token++) {
		int count = gather_terms(terms, job, addresses, token);
		if (token + 1 < job->tokens && count * job->wide_stride <= NEXT_TOKEN_BYTES)
			prefetch_next_token(terms, count, addresses + (token + 1) * job->fanout, job->fanout);

		uint16_t *out = (uint16_t *)(job->output + token * job->wide_stride);
		if (body == 0) {
			reduce_short_row(out, terms, count, hidden);
			continue;
		}
		// A ragged end is covered by one more block, which overlaps the one
		// before. Mixing the two kinds of store in a line is slow.
		bool stream = job->stream && body == hidden && (uintptr_t)out % LINE == 0;
		kernels->reduce(out, stream, terms, count, 0, body);
		if (body < hidden)
			kernels->reduce(out, false, terms, count, hidden - REDUCE_BLOCK, hidden);
	}
	publish_stores();
}
