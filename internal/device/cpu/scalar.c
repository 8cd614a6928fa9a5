#include <math.h>

#include "kernels.h"

static uint8_t encode(uint16_t x, float multiplier) {
	volatile float scaled = widen(x & 0x7fff) * multiplier;
	uint32_t exponent = to_bits(scaled) >> 23;
	if (exponent < MIN_EXPONENT)
		exponent = MIN_EXPONENT;
	return (x >> 8 & 0x80) | (uint8_t)to_bits(scaled + from_bits(ROUNDER(exponent)));
}

static void quantise(const uint16_t *x, int64_t groups, bool pow2, uint8_t *codes, float *scales) {
	for (int64_t g = 0; g < groups; g++, x += GROUP, codes += GROUP) {
		uint16_t largest = 0;
		for (int i = 0; i < GROUP; i++)
			if ((x[i] & 0x7fff) > largest)
				largest = x[i] & 0x7fff;
		struct scaling scaling = group_scaling(largest, pow2);
		scales[g] = scaling.scale;
		for (int i = 0; i < GROUP; i++)
			codes[i] = encode(x[i], scaling.multiplier);
	}
}

static void reduce(const struct terms *terms, int64_t from, int64_t to, uint16_t *out) {
	for (int64_t i = from; i < to; i++) {
		float sum = 0;
		for (int k = 0; k < terms->count; k++)
			sum = fmaf(widen(terms->rows[k][i]), terms->weights[k], sum);
		uint32_t bits = to_bits(sum);
		out[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
	}
}

struct kernel_set epbench_cpu_scalar = {quantise, reduce};
