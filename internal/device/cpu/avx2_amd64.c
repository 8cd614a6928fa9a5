// Kernels for AVX2 with FMA.

#include <immintrin.h>

#include "arithmetic.h"
#include "kernels.h"

#define TARGET __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) TARGET

typedef struct {
	__m256i low, high;
} line;

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }
INLINE line load_line(const void *from) { return (line){load(from), load((const __m256i *)from + 1)}; }

INLINE void store_line(void *to, line bytes, bool stream) {
	__m256i *halves = to;
	if (stream) {
		_mm256_stream_si256(halves, bytes.low);
		_mm256_stream_si256(halves + 1, bytes.high);
	} else {
		_mm256_storeu_si256(halves, bytes.low);
		_mm256_storeu_si256(halves + 1, bytes.high);
	}
}

// Widening the even and the odd channels apart needs no shuffle.
INLINE __m256 evens(__m256i x) { return _mm256_castsi256_ps(_mm256_slli_epi32(x, 16)); }
INLINE __m256 odds(__m256i x) { return _mm256_castsi256_ps(_mm256_and_si256(x, _mm256_set1_epi32(~0xffff))); }
#define ODD_CHANNELS 0xaa

INLINE __m256i magnitudes(const uint16_t *x) { return _mm256_and_si256(load(x), _mm256_set1_epi16(0x7fff)); }

INLINE __m256i largest_of64(const uint16_t *x) {
	return _mm256_max_epu16(_mm256_max_epu16(magnitudes(x), magnitudes(x + 16)),
	                        _mm256_max_epu16(magnitudes(x + 32), magnitudes(x + 48)));
}

INLINE uint16_t largest_magnitude(const uint16_t *x) {
	__m256i whole = _mm256_max_epu16(largest_of64(x), largest_of64(x + 64));
	__m128i half = _mm_max_epu16(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
	// There is a horizontal minimum but no maximum.
	return ~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(half, _mm_set1_epi16(-1))));
}

// encode8 leaves a code in the low half of each lane.
INLINE __m256i encode8(__m256 magnitude, float multiplier) {
	__m256 scaled = _mm256_mul_ps(magnitude, _mm256_set1_ps(multiplier));
	KEEP_ROUNDED(scaled);
	__m256i exponent = _mm256_srli_epi32(_mm256_castps_si256(scaled), 23);
	exponent = _mm256_max_epi32(exponent, _mm256_set1_epi32(MIN_EXPONENT));
	__m256i rounder = _mm256_add_epi32(_mm256_mullo_epi32(exponent, _mm256_set1_epi32(ROUNDER_STEP)),
	                                   _mm256_set1_epi32(ROUNDER_BASE));
	return _mm256_castps_si256(_mm256_add_ps(scaled, _mm256_castsi256_ps(rounder)));
}

INLINE __m256i encode16(const uint16_t *x, float multiplier) {
	__m256i even = encode8(evens(magnitudes(x)), multiplier), odd = encode8(odds(magnitudes(x)), multiplier);
	return _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), ODD_CHANNELS);
}

INLINE __m256i encode32(const uint16_t *x, float multiplier) {
	__m256i codes = _mm256_packus_epi16(encode16(x, multiplier), encode16(x + 16, multiplier));
	__m256i signs = _mm256_and_si256(_mm256_packs_epi16(load(x), load(x + 16)), _mm256_set1_epi8(-0x80));
	// Packing interleaves its operands, eight channels at a time.
	return _mm256_permute4x64_epi64(_mm256_or_si256(codes, signs), _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE line encode_line(const uint16_t *x, float multiplier) {
	return (line){encode32(x, multiplier), encode32(x + 32, multiplier)};
}

typedef struct {
	__m256 low_even, low_odd, high_even, high_odd;
} sums;

INLINE void add_weighted(sums *sum, const uint16_t *x, float weight) {
	__m256 weights = _mm256_set1_ps(weight);
	line channels = load_line(x);
	sum->low_even = _mm256_fmadd_ps(evens(channels.low), weights, sum->low_even);
	sum->low_odd = _mm256_fmadd_ps(odds(channels.low), weights, sum->low_odd);
	sum->high_even = _mm256_fmadd_ps(evens(channels.high), weights, sum->high_even);
	sum->high_odd = _mm256_fmadd_ps(odds(channels.high), weights, sum->high_odd);
}

// round8 leaves a BF16 in the high half of each lane.
INLINE __m256i round8(__m256 values) {
	__m256i bits = _mm256_castps_si256(values);
	__m256i last_place = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
	return _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), last_place);
}

INLINE __m256i round16(__m256 even, __m256 odd) {
	return _mm256_blend_epi16(_mm256_srli_epi32(round8(even), 16), round8(odd), ODD_CHANNELS);
}

INLINE line round_sums(const sums *sum) {
	return (line){round16(sum->low_even, sum->low_odd), round16(sum->high_even, sum->high_odd)};
}

#include "loops.h"

const struct kernel_set epbench_cpu_avx2 = {quantise, replicate, reduce};
