// Kernels in plain C, for any CPU.

#include <math.h>

#include "arithmetic.h"
#include "kernels.h"

#define TARGET

typedef union {
	uint8_t codes[LINE];
	uint16_t channels[LINE / 2];
} line;

static inline line load_line(const void *from) {
	line bytes;
	memcpy(&bytes, from, LINE);
	return bytes;
}

static inline void store_line(void *to, line bytes, bool stream) {
	(void)stream;
	memcpy(to, &bytes, LINE);
}

static inline uint16_t largest_magnitude(const uint16_t *x) {
	// Magnitudes sort as their bits do.
	int16_t largest = 0;
	for (int i = 0; i < GROUP; i++) {
		int16_t magnitude = x[i] & 0x7fff;
		largest = magnitude > largest ? magnitude : largest;
	}
	return largest;
}

static inline line encode_line(const uint16_t *x, float multiplier) {
	line encoded;
	for (int i = 0; i < LINE; i++) {
		float scaled = from_bf16(x[i] & 0x7fff) * multiplier;
		KEEP_ROUNDED(scaled);
		uint32_t exponent = to_bits(scaled) >> 23;
		float rounder = from_bits(ROUNDER(exponent > MIN_EXPONENT ? exponent : MIN_EXPONENT));
		encoded.codes[i] = (x[i] >> 8 & 0x80) | (uint8_t)to_bits(scaled + rounder);
	}
	return encoded;
}

typedef struct {
	float channels[LINE / 2];
} sums;

static inline void add_weighted(sums *sum, const uint16_t *x, float weight) {
	for (int i = 0; i < LINE / 2; i++)
		sum->channels[i] = fmaf(from_bf16(x[i]), weight, sum->channels[i]);
}

static inline line round_sums(const sums *sum) {
	line rounded;
	for (int i = 0; i < LINE / 2; i++)
		rounded.channels[i] = to_bf16(sum->channels[i]);
	return rounded;
}

#include "loops.h"

const struct kernel_set epbench_cpu_scalar = {quantise, replicate, reduce};
