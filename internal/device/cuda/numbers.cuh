// Number formats. Every rounding is spelled out, since nvcc would otherwise
// fuse operations and give other bits than the CPU.
#pragma once

#include <stdint.h>

#if __CUDA_ARCH__ >= 890
#include <cuda_fp8.h>
#endif

#define INLINE __device__ __forceinline__

constexpr float E4M3_MAX = 448.0f;

// widen turns a vector of BF16 into eight floats.
INLINE void widen(uint4 vector, float *out) {
	const uint32_t pairs[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
	for (int i = 0; i < 4; i++) {
		out[2 * i] = __uint_as_float(pairs[i] << 16);
		out[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000u);
	}
}

// round_off drops the low bits of a float, to nearest even.
INLINE uint32_t round_off(float x, int dropped) {
	uint32_t bits = __float_as_uint(x);
	return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

// A GPU's NaN has every bit set, and rounding would carry it over into -0.
INLINE uint32_t bf16(float x) { return x != x ? 0x7fffu : round_off(x, 16); }

INLINE uint32_t bf16x2(const float *x) { return bf16(x[0]) | bf16(x[1]) << 16; }

#if __CUDA_ARCH__ >= 890

INLINE uint32_t e4m3x2(float low, float high) {
	return __nv_cvt_float2_to_fp8x2(make_float2(low, high), __NV_SATFINITE, __NV_E4M3);
}

#else

// The toolkit's own fallback goes through doubles, too slowly to keep up with
// memory.
INLINE uint32_t e4m3(float x) {
	constexpr float MIN_NORMAL = 0x1p-6f;
	constexpr float SUBNORMAL_ANCHOR = 0x1p14f;  // its last bit is worth e4m3's smallest step
	constexpr uint32_t REBIAS = (127 - 7) << 3;

	float size = fminf(fabsf(x), E4M3_MAX);
	uint32_t subnormal = __float_as_uint(__fadd_rn(size, SUBNORMAL_ANCHOR)) & 0xf;
	uint32_t normal = round_off(size, 20) - REBIAS;
	uint32_t sign = __float_as_uint(x) >> 24 & 0x80;
	return x != x ? 0x7fu : sign | (size < MIN_NORMAL ? subnormal : normal);
}

INLINE uint32_t e4m3x2(float low, float high) { return e4m3(low) | e4m3(high) << 8; }

#endif

INLINE uint32_t scaled_e4m3x4(const float *x, float factor) {
	return e4m3x2(__fmul_rn(x[0], factor), __fmul_rn(x[1], factor)) |
	       e4m3x2(__fmul_rn(x[2], factor), __fmul_rn(x[3], factor)) << 16;
}

INLINE float round_up_to_power_of_two(float x) {
	return __uint_as_float((__float_as_uint(x) + 0x007fffffu) & 0x7f800000u);
}
