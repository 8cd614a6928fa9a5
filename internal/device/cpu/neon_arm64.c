// Kernels for NEON, which every arm64 CPU has.

#include <arm_neon.h>

#include "arithmetic.h"
#include "kernels.h"

#define TARGET
#define INLINE static inline __attribute__((always_inline))

typedef struct {
	uint8x16_t a, b, c, d;
} line;

INLINE line load_line(const void *from) {
	const uint8_t *at = from;
	return (line){vld1q_u8(at), vld1q_u8(at + 16), vld1q_u8(at + 32), vld1q_u8(at + 48)};
}

// Arm cores start streaming by themselves when whole lines are overwritten.
INLINE void store_line(void *to, line bytes, bool stream) {
	(void)stream;
	uint8_t *at = to;
	vst1q_u8(at, bytes.a);
	vst1q_u8(at + 16, bytes.b);
	vst1q_u8(at + 32, bytes.c);
	vst1q_u8(at + 48, bytes.d);
}

INLINE float32x4_t widen_low(uint16x8_t x) { return vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(x), 16)); }
INLINE float32x4_t widen_high(uint16x8_t x) { return vreinterpretq_f32_u32(vshll_high_n_u16(x, 16)); }

INLINE uint16x8_t magnitudes(const uint16_t *x) { return vandq_u16(vld1q_u16(x), vdupq_n_u16(0x7fff)); }

INLINE uint16x8_t largest_of32(const uint16_t *x) {
	return vmaxq_u16(vmaxq_u16(magnitudes(x), magnitudes(x + 8)), vmaxq_u16(magnitudes(x + 16), magnitudes(x + 24)));
}

INLINE uint16_t largest_magnitude(const uint16_t *x) {
	return vmaxvq_u16(vmaxq_u16(vmaxq_u16(largest_of32(x), largest_of32(x + 32)),
	                            vmaxq_u16(largest_of32(x + 64), largest_of32(x + 96))));
}

// encode4 leaves a code in the low half of each lane.
INLINE uint16x8_t encode4(float32x4_t magnitude, float multiplier) {
	float32x4_t scaled = vmulq_n_f32(magnitude, multiplier);
	KEEP_ROUNDED(scaled);
	uint32x4_t exponent = vmaxq_u32(vshrq_n_u32(vreinterpretq_u32_f32(scaled), 23), vdupq_n_u32(MIN_EXPONENT));
	uint32x4_t rounder = vmlaq_n_u32(vdupq_n_u32(ROUNDER_BASE), exponent, ROUNDER_STEP);
	return vreinterpretq_u16_f32(vaddq_f32(scaled, vreinterpretq_f32_u32(rounder)));
}

INLINE uint8x16_t encode8(const uint16_t *x, float multiplier) {
	uint16x8_t low = encode4(widen_low(magnitudes(x)), multiplier), high = encode4(widen_high(magnitudes(x)), multiplier);
	return vreinterpretq_u8_u16(vuzp1q_u16(low, high));
}

INLINE uint8x16_t encode16(const uint16_t *x, float multiplier) {
	uint8x16_t codes = vuzp1q_u8(encode8(x, multiplier), encode8(x + 8, multiplier));
	uint8x16_t high_bytes = vuzp2q_u8(vreinterpretq_u8_u16(vld1q_u16(x)), vreinterpretq_u8_u16(vld1q_u16(x + 8)));
	return vbslq_u8(vdupq_n_u8(0x80), high_bytes, codes);
}

INLINE line encode_line(const uint16_t *x, float multiplier) {
	return (line){encode16(x, multiplier), encode16(x + 16, multiplier), encode16(x + 32, multiplier),
	              encode16(x + 48, multiplier)};
}

typedef struct {
	float32x4_t low, high;
} sums8;

typedef struct {
	sums8 a, b, c, d;
} sums;

INLINE void add_weighted8(sums8 *sum, const uint16_t *x, float weight) {
	sum->low = vfmaq_f32(sum->low, widen_low(vld1q_u16(x)), vdupq_n_f32(weight));
	sum->high = vfmaq_f32(sum->high, widen_high(vld1q_u16(x)), vdupq_n_f32(weight));
}

INLINE void add_weighted(sums *sum, const uint16_t *x, float weight) {
	add_weighted8(&sum->a, x, weight);
	add_weighted8(&sum->b, x + 8, weight);
	add_weighted8(&sum->c, x + 16, weight);
	add_weighted8(&sum->d, x + 24, weight);
}

// round4 leaves a BF16 in the high half of each lane.
INLINE uint16x8_t round4(float32x4_t values) {
	uint32x4_t bits = vreinterpretq_u32_f32(values);
	uint32x4_t last_place = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
	return vreinterpretq_u16_u32(vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7fff)), last_place));
}

INLINE uint8x16_t round8(sums8 sum) { return vreinterpretq_u8_u16(vuzp2q_u16(round4(sum.low), round4(sum.high))); }

INLINE line round_sums(const sums *sum) { return (line){round8(sum->a), round8(sum->b), round8(sum->c), round8(sum->d)}; }

#include "loops.h"

const struct kernel_set epbench_cpu_neon = {quantise, replicate, reduce};
