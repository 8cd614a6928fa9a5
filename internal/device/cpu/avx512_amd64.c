// Kernels for AVX-512 F and BW.

#include <immintrin.h>

#include "arithmetic.h"
#include "kernels.h"

#define TARGET __attribute__((target("avx512f,avx512bw")))
#define INLINE static inline __attribute__((always_inline)) TARGET

typedef __m512i line;

INLINE line load_line(const void *from) { return _mm512_loadu_si512(from); }

INLINE void store_line(void *to, line bytes, bool stream) {
	if (stream)
		_mm512_stream_si512(to, bytes);
	else
		_mm512_storeu_si512(to, bytes);
}

// Widening the even and the odd channels apart needs no shuffle.
INLINE __m512 evens(__m512i x) { return _mm512_castsi512_ps(_mm512_slli_epi32(x, 16)); }
INLINE __m512 odds(__m512i x) { return _mm512_castsi512_ps(_mm512_and_si512(x, _mm512_set1_epi32(~0xffff))); }
#define ODD_CHANNELS 0xaaaaaaaa

INLINE __m512i magnitudes(const uint16_t *x) { return _mm512_and_si512(load_line(x), _mm512_set1_epi16(0x7fff)); }

INLINE uint16_t largest_magnitude(const uint16_t *x) {
	__m512i whole = _mm512_max_epu16(_mm512_max_epu16(magnitudes(x), magnitudes(x + 32)),
	                                 _mm512_max_epu16(magnitudes(x + 64), magnitudes(x + 96)));
	__m256i half = _mm256_max_epu16(_mm512_castsi512_si256(whole), _mm512_extracti64x4_epi64(whole, 1));
	__m128i quarter = _mm_max_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
	// There is a horizontal minimum but no maximum.
	return ~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(quarter, _mm_set1_epi16(-1))));
}

// encode16 leaves a code in the low half of each lane.
INLINE __m512i encode16(__m512 magnitude, float multiplier) {
	// Indexed by the low four bits of the exponent.
	const __m512i rounders = _mm512_setr_epi32(
	    ROUNDER(128), ROUNDER(129), ROUNDER(130), ROUNDER(131), ROUNDER(132), ROUNDER(133), ROUNDER(134), ROUNDER(135),
	    ROUNDER(136), ROUNDER(121), ROUNDER(122), ROUNDER(123), ROUNDER(124), ROUNDER(125), ROUNDER(126), ROUNDER(127));
	__m512 scaled = _mm512_mul_ps(magnitude, _mm512_set1_ps(multiplier));
	KEEP_ROUNDED(scaled);
	__m512i exponent = _mm512_srli_epi32(_mm512_castps_si512(scaled), 23);
	__m512i rounder = _mm512_permutexvar_epi32(_mm512_max_epi32(exponent, _mm512_set1_epi32(MIN_EXPONENT)), rounders);
	return _mm512_castps_si512(_mm512_add_ps(scaled, _mm512_castsi512_ps(rounder)));
}

INLINE __m512i encode32(const uint16_t *x, float multiplier) {
	__m512i even = encode16(evens(magnitudes(x)), multiplier), odd = encode16(odds(magnitudes(x)), multiplier);
	return _mm512_mask_blend_epi16(ODD_CHANNELS, even, _mm512_slli_epi32(odd, 16));
}

INLINE line encode_line(const uint16_t *x, float multiplier) {
	__m512i codes = _mm512_packus_epi16(encode32(x, multiplier), encode32(x + 32, multiplier));
	__m512i signs = _mm512_and_si512(_mm512_packs_epi16(load_line(x), load_line(x + 32)), _mm512_set1_epi8(-0x80));
	// Packing interleaves its operands, eight channels at a time.
	return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_or_si512(codes, signs));
}

typedef struct {
	__m512 even, odd;
} sums;

INLINE void add_weighted(sums *sum, const uint16_t *x, float weight) {
	sum->even = _mm512_fmadd_ps(evens(load_line(x)), _mm512_set1_ps(weight), sum->even);
	sum->odd = _mm512_fmadd_ps(odds(load_line(x)), _mm512_set1_ps(weight), sum->odd);
}

// round16 leaves a BF16 in the high half of each lane. The CPU's own
// conversion will not do: it flushes subnormals.
INLINE __m512i round16(__m512 values) {
	__m512i bits = _mm512_castps_si512(values);
	__m512i last_place = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
	return _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), last_place);
}

INLINE line round_sums(const sums *sum) {
	return _mm512_mask_blend_epi16(ODD_CHANNELS, _mm512_srli_epi32(round16(sum->even), 16), round16(sum->odd));
}

#include "loops.h"

const struct kernel_set epbench_cpu_avx512 = {quantise, replicate, reduce};
