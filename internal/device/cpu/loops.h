// The loops of a kernel_set. An instruction set's file includes this last, once
// it has defined TARGET, the attribute that enables its instructions, and:
//
//   line      64 bytes in registers     load_line(from), store_line(to, line, stream)
//   largest_magnitude(x)                the BF16 bits of a group's largest |x|
//   encode_line(x, multiplier)          the e4m3 codes of 64 channels
//   sums      32 float32 accumulators   add_weighted(sums, x, weight), round_sums(sums)

// How far ahead of the loads a token is prefetched. Far enough to cover a trip
// to memory while the streams of stores keep the fill buffers busy.
enum { TOKEN_PREFETCH_BYTES = 2048 };

static TARGET void quantise(struct targets to, float *scales, const uint16_t *x, int64_t groups, bool pow2) {
	if (groups == 0)
		return;
	struct scaling next = group_scaling(largest_magnitude(x), pow2);
	for (int64_t group = 0; group < groups; group++, x += GROUP) {
		for (int at = 0; at < 2 * GROUP; at += LINE)
			__builtin_prefetch((const char *)x + TOKEN_PREFETCH_BYTES + at);
		// Working a group ahead hides the latency of the maximum and the division.
		struct scaling scaling = next;
		if (group + 1 < groups)
			next = group_scaling(largest_magnitude(x + GROUP), pow2);
		scales[group] = scaling.scale;
		line first = encode_line(x, scaling.multiplier), second = encode_line(x + LINE, scaling.multiplier);
		// Going round the targets a group at a time overlaps the arithmetic with
		// the stores, which a pass over a finished row for each target cannot.
		for (int i = 0; i < to.count; i++) {
			uint8_t *codes = to.rows[i] + group * GROUP;
			store_line(codes, first, to.stream);
			store_line(codes + LINE, second, to.stream);
		}
	}
}

static TARGET void replicate(struct targets to, const uint8_t *from, int64_t lines) {
	for (int64_t at = 0; at < lines * LINE; at += LINE) {
		__builtin_prefetch(from + at + TOKEN_PREFETCH_BYTES);
		line bytes = load_line(from + at);
		for (int i = 0; i < to.count; i++)
			store_line(to.rows[i] + at, bytes, to.stream);
	}
}

static TARGET void reduce(uint16_t *out, bool stream, const struct term *terms, int count, int64_t begin, int64_t end) {
	enum { HALF = REDUCE_BLOCK / 2, INTO_L2 = 2 };
	for (int64_t at = begin; at < end; at += REDUCE_BLOCK) {
		sums first = {0}, second = {0};
		for (const struct term *term = terms; term < terms + count; term++) {
			__builtin_prefetch(term->upcoming + at, 0, INTO_L2);
			__builtin_prefetch(term->upcoming + at + HALF, 0, INTO_L2);
			add_weighted(&first, term->row + at, term->weight);
			add_weighted(&second, term->row + at + HALF, term->weight);
		}
		store_line(out + at, round_sums(&first), stream);
		store_line(out + at + HALF, round_sums(&second), stream);
	}
}
