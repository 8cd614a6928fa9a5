#include <immintrin.h>

#include "kernels.h"

#define TARGET __attribute__((target("avx512f,avx512bw")))
#define INLINE static inline __attribute__((always_inline)) TARGET

INLINE __m512 evens(__m512i x) { return _mm512_castsi512_ps(_mm512_slli_epi32(x, 16)); }
INLINE __m512 odds(__m512i x) { return _mm512_castsi512_ps(_mm512_and_si512(x, _mm512_set1_epi32(~0xffff))); }
INLINE __m512i magnitudes(__m512i x) { return _mm512_and_si512(x, _mm512_set1_epi16(0x7fff)); }

INLINE uint16_t largest_of(__m512i x) {
	__m256i half = _mm256_max_epu16(_mm512_castsi512_si256(x), _mm512_extracti64x4_epi64(x, 1));
	__m128i quarter = _mm_max_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
	return ~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(quarter, _mm_set1_epi16(-1))));
}

INLINE __m512i encode16(__m512 magnitude, __m512 multiplier) {
	// Indexed by the low four bits of the exponent.
	const __m512i rounders = _mm512_setr_epi32(
	    ROUNDER(128), ROUNDER(129), ROUNDER(130), ROUNDER(131), ROUNDER(132), ROUNDER(133), ROUNDER(134), ROUNDER(135),
	    ROUNDER(136), ROUNDER(121), ROUNDER(122), ROUNDER(123), ROUNDER(124), ROUNDER(125), ROUNDER(126), ROUNDER(127));
	__m512 scaled = _mm512_mul_ps(magnitude, multiplier);
	__asm__("" : "+v"(scaled)); // keeps the compiler from fusing this product into the sum
	__m512i exponent = _mm512_srli_epi32(_mm512_castps_si512(scaled), 23);
	__m512i rounder = _mm512_permutexvar_epi32(_mm512_max_epi32(exponent, _mm512_set1_epi32(MIN_EXPONENT)), rounders);
	return _mm512_castps_si512(_mm512_add_ps(scaled, _mm512_castsi512_ps(rounder)));
}

INLINE __m512i encode32(__m512i x, __m512 multiplier) {
	__m512i even = encode16(evens(magnitudes(x)), multiplier), odd = encode16(odds(magnitudes(x)), multiplier);
	return _mm512_mask_blend_epi16(0xaaaaaaaa, even, _mm512_slli_epi32(odd, 16));
}

INLINE __m512i encode64(__m512i a, __m512i b, __m512 multiplier) {
	__m512i codes = _mm512_packus_epi16(encode32(a, multiplier), encode32(b, multiplier));
	__m512i signs = _mm512_and_si512(_mm512_packs_epi16(a, b), _mm512_set1_epi8(-128));
	// Packing interleaves a and b, eight channels at a time.
	return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_or_si512(codes, signs));
}

static TARGET void quantise(const uint16_t *x, int64_t groups, bool pow2, uint8_t *codes, float *scales) {
	for (int64_t g = 0; g < groups; g++, x += GROUP, codes += GROUP) {
		__m512i a = _mm512_loadu_si512(x), b = _mm512_loadu_si512(x + 32);
		__m512i c = _mm512_loadu_si512(x + 64), d = _mm512_loadu_si512(x + 96);
		__m512i largest = _mm512_max_epu16(_mm512_max_epu16(magnitudes(a), magnitudes(b)),
		                                   _mm512_max_epu16(magnitudes(c), magnitudes(d)));
		struct scaling scaling = group_scaling(largest_of(largest), pow2);
		scales[g] = scaling.scale;
		_mm512_storeu_si512(codes, encode64(a, b, _mm512_set1_ps(scaling.multiplier)));
		_mm512_storeu_si512(codes + 64, encode64(c, d, _mm512_set1_ps(scaling.multiplier)));
	}
}

INLINE __m512i round_to_bf16(__m512 sum) {
	__m512i bits = _mm512_castps_si512(sum);
	__m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
	return _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
}

INLINE __m512i narrow(__m512 even, __m512 odd) {
	return _mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_srli_epi32(round_to_bf16(even), 16), round_to_bf16(odd));
}

static TARGET void reduce(const struct terms *terms, int64_t from, int64_t to, uint16_t *out) {
	for (int64_t at = from; at < to; at += REDUCE_BLOCK) {
		__m512 a_even = _mm512_setzero_ps(), a_odd = a_even, b_even = a_even, b_odd = a_even;
		for (int k = 0; k < terms->count; k++) {
			__m512 weight = _mm512_set1_ps(terms->weights[k]);
			__m512i a = _mm512_loadu_si512(terms->rows[k] + at), b = _mm512_loadu_si512(terms->rows[k] + at + 32);
			a_even = _mm512_fmadd_ps(evens(a), weight, a_even);
			a_odd = _mm512_fmadd_ps(odds(a), weight, a_odd);
			b_even = _mm512_fmadd_ps(evens(b), weight, b_even);
			b_odd = _mm512_fmadd_ps(odds(b), weight, b_odd);
		}
		_mm512_storeu_si512(out + at, narrow(a_even, a_odd));
		_mm512_storeu_si512(out + at + 32, narrow(b_even, b_odd));
	}
}

struct kernel_set epbench_cpu_avx512 = {quantise, reduce};
