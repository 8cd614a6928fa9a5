// The arithmetic that every instruction set shares.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// KEEP_ROUNDED stops the compiler from fusing a product into a later sum, which
// would skip a rounding. cgo does not let a package pass -ffp-contract=off.
#if defined(__x86_64__)
#define KEEP_ROUNDED(product) __asm__("" : "+v"(product))
#elif defined(__aarch64__)
#define KEEP_ROUNDED(product) __asm__("" : "+w"(product))
#else
#define KEEP_ROUNDED(product) __asm__("" : "+m"(product))
#endif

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

static inline float from_bf16(uint16_t bits) { return from_bits((uint32_t)bits << 16); }

// to_bf16 rounds to nearest even.
static inline uint16_t to_bf16(float value) {
	uint32_t bits = to_bits(value);
	return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

struct scaling {
	float scale;      // travels with the group
	float multiplier; // takes its channels into e4m3's range
};

// group_scaling takes the BF16 bits of a group's largest magnitude.
static inline struct scaling group_scaling(uint16_t largest, bool pow2) {
	float amax = from_bf16(largest) > 1e-4f ? from_bf16(largest) : 1e-4f;
	float scale = amax * (1.0f / 448.0f);
	if (!pow2)
		return (struct scaling){scale, 448.0f / amax};
	// The reciprocal of a power of two is exact, so multiplying by it is dividing.
	uint32_t power = (to_bits(scale) + 0x7fffff) & 0x7f800000;
	return (struct scaling){from_bits(power), from_bits(0x7f000000 - power)};
}

// One float addition rounds a magnitude to e4m3. Its rounder is 2^20 times its
// binade, so the sum's last place is e4m3's, and the sum's low bits count those
// places. The rounder's own low bits hold the binade's offset among the codes,
// so the low 16 bits of the sum are the finished code. Subnormals share the
// rounder of MIN_EXPONENT.
//
// Nothing needs saturating: a scaled channel passes 448 by a rounding error at most.
#define MIN_EXPONENT (127 - 6)
#define ROUNDER_STEP ((1 << 23) + (1 << 3))
#define ROUNDER_BASE ((20 << 23) - (MIN_EXPONENT << 3))
#define ROUNDER(biased_exponent) (ROUNDER_BASE + ROUNDER_STEP * (biased_exponent))
