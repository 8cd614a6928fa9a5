// What an instruction set provides, and the arithmetic that all of them share.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { GROUP = 128, REDUCE_BLOCK = 64 };

struct terms {
	int count;
	const uint16_t **rows;
	float *weights;
};

struct kernel_set {
	void (*quantise)(const uint16_t *x, int64_t groups, bool pow2, uint8_t *codes, float *scales);
	void (*reduce)(const struct terms *terms, int64_t from, int64_t to, uint16_t *out);
};

extern struct kernel_set epbench_cpu_scalar, epbench_cpu_avx2, epbench_cpu_avx512, epbench_cpu_neon;

static inline float from_bits(uint32_t bits) {
	float value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

static inline uint32_t to_bits(float value) {
	uint32_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

static inline float widen(uint16_t bf16) { return from_bits((uint32_t)bf16 << 16); }

struct scaling {
	float scale, multiplier;
};

static inline struct scaling group_scaling(uint16_t largest, bool pow2) {
	float amax = widen(largest) > 1e-4f ? widen(largest) : 1e-4f;
	float scale = amax * (1.0f / 448.0f);
	if (!pow2)
		return (struct scaling){scale, 448.0f / amax};
	uint32_t power = (to_bits(scale) + 0x7fffff) & 0x7f800000;
	return (struct scaling){from_bits(power), from_bits(0x7f000000 - power)};
}

enum { MIN_EXPONENT = 127 - 6 };
#define ROUNDER(exponent) (((exponent) + 20) << 23 | ((exponent) - MIN_EXPONENT) << 3)
