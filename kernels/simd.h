/* The vector operations of one instruction set. Everything else in this folder is written once, on top of these.
 *
 * VECTOR_BITS is 256 (AVX2) or 512 (AVX-512), and VNNI, AMX, BF16 and WINOGRAD are 0 or 1. Every float is computed by the
 * same operations in the same order at both widths, so without BF16 all instruction sets give the same bits.
 */
#pragma once

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#define UNROLL _Pragma("GCC unroll 16")

enum { LANES = VECTOR_BITS / 32 };

typedef float Floats __attribute__((vector_size(VECTOR_BITS / 8)));
typedef int32_t Ints __attribute__((vector_size(VECTOR_BITS / 8)));
typedef uint32_t Wrapping __attribute__((vector_size(VECTOR_BITS / 8))); /* parts of a sum may wrap, and its total does not */
typedef uint16_t Halves __attribute__((vector_size(VECTOR_BITS / 8)));

#if VECTOR_BITS == 512
#define SIMD(name) _mm512_##name
typedef __m512i Raw;
#else
#define SIMD(name) _mm256_##name
typedef __m256i Raw;
#endif

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t divide_up(size_t count, size_t size) { return (count + size - 1) / size; }
INLINE void prefetch(const void *address) { __builtin_prefetch(address, 0, 2); }

INLINE Floats splat(float value) { return SIMD(set1_ps)(value); }
INLINE Ints splat_int(int32_t value) { return (Ints)SIMD(set1_epi32)(value); }
INLINE Floats load(const float *from) { return SIMD(loadu_ps)(from); }
INLINE void store(float *to, Floats value) { SIMD(storeu_ps)(to, value); }
INLINE void store_ints(void *to, Ints value) { memcpy(to, &value, sizeof value); }

INLINE Ints load_ints(const void *from) {
    Ints value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* The 32 bits at `from`, in every lane. */
INLINE Ints broadcast(const void *from) {
    int32_t value;
    memcpy(&value, from, sizeof value);
    return splat_int(value);
}

static __attribute__((cold, noinline, unused)) void copy_floats(float *to, const float *from, size_t count) {
    memcpy(to, from, count * sizeof(float));
}

/* The lanes from `at` on, of a row of `size` floats. Those past its end are 0. */
INLINE Floats load_within(const float *row, size_t at, size_t size) {
    if (__builtin_expect(at + LANES <= size, 1)) return load(row + at);
    float padded[LANES] = {0};
    if (at < size) copy_floats(padded, row + at, size - at);
    return load(padded);
}

INLINE void store_within(float *row, size_t at, size_t size, Floats value) {
    if (__builtin_expect(at + LANES <= size, 1)) {
        store(row + at, value);
    } else if (at < size) {
        float padded[LANES];
        store(padded, value);
        copy_floats(row + at, padded, size - at);
    }
}

INLINE Ints lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_ints(numbers);
}

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return SIMD(fmadd_ps)(a, b, c); }
INLINE Floats absolute(Floats x) { return (Floats)((Ints)x & INT32_MAX); }
INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
INLINE Ints round_to_ints(Floats x) { return (Ints)SIMD(cvtps_epi32)(x); }

/* A NaN in `x` stays. */
INLINE Floats at_least(Floats bound, Floats x) { return SIMD(max_ps)(bound, x); }
INLINE Floats at_most(Floats bound, Floats x) { return SIMD(min_ps)(bound, x); }

/* Sums of two int16 products in each lane, added to `sum`. */
INLINE Ints dot_int16(Ints sum, Ints a, Ints b) {
#if VNNI
    return (Ints)SIMD(dpwssd_epi32)((Raw)sum, (Raw)a, (Raw)b);
#else
    return (Ints)SIMD(add_epi32)((Raw)sum, SIMD(madd_epi16)((Raw)a, (Raw)b));
#endif
}

/* Sums of products of unsigned bytes `a` and signed bytes `b`: with VNNI four in each int32, and else two in each int16. */
#if VNNI
INLINE Ints dot_int8(Ints sum, Ints a, Ints b) { return (Ints)SIMD(dpbusd_epi32)((Raw)sum, (Raw)a, (Raw)b); }
#else
INLINE Halves dot_int8(Halves sum, Ints a, Ints b) { return sum + (Halves)SIMD(maddubs_epi16)((Raw)a, (Raw)b); }
#endif

#if VECTOR_BITS == 512

/* Lane n takes the value of lane n ^ distance. */
INLINE Floats swap_lanes(Floats x, int distance) { return _mm512_permutexvar_ps((Raw)(lane_numbers() ^ distance), x); }
INLINE unsigned nonzero_lanes(Floats x) { return _mm512_cmp_ps_mask(x, splat(0), _CMP_NEQ_UQ); }
INLINE void store_int16(void *to, Ints x) { _mm256_storeu_si256(to, _mm512_cvtsepi32_epi16((Raw)x)); }
INLINE __m128i to_int8(Ints x) { return _mm512_cvtsepi32_epi8((Raw)x); }

#else

INLINE Floats swap_lanes(Floats x, int distance) {
    return _mm256_permutevar8x32_ps(x, (Raw)(lane_numbers() ^ distance));
}

INLINE unsigned nonzero_lanes(Floats x) { return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, splat(0), _CMP_NEQ_UQ)); }

INLINE __m128i to_int16(Ints x) {
    return _mm_packs_epi32(_mm256_castsi256_si128((Raw)x), _mm256_extracti128_si256((Raw)x, 1));
}

INLINE void store_int16(void *to, Ints x) { _mm_storeu_si128(to, to_int16(x)); }
INLINE __m128i to_int8(Ints x) { return _mm_packs_epi16(to_int16(x), to_int16(x)); }

#endif

INLINE void transpose(Floats rows[LANES]) {
    UNROLL for (int distance = 1; distance < LANES; distance *= 2) {
        const Ints upper = (lane_numbers() & distance) != 0;
        UNROLL for (int n = 0; n < LANES; n++)
            if (!(n & distance)) {
                Ints change = ((Ints)rows[n] ^ (Ints)swap_lanes(rows[n + distance], distance)) & upper;
                rows[n] = (Floats)((Ints)rows[n] ^ change);
                rows[n + distance] = (Floats)((Ints)rows[n + distance] ^ (Ints)swap_lanes((Floats)change, distance));
            }
    }
}

/* Each lane plus 128, as one unsigned byte. */
INLINE void store_uint8(void *to, Ints x) {
    __m128i bytes = _mm_xor_si128(to_int8(x), _mm_set1_epi8(-128));
    memcpy(to, &bytes, LANES);
}

/* A row is summed in BLOCK running sums, whatever the vector width. */
enum { BLOCK = 64, BLOCK_VECTORS = BLOCK / LANES };

INLINE float block_sum(Floats parts[BLOCK_VECTORS]) {
    UNROLL for (int distance = BLOCK_VECTORS / 2; distance; distance /= 2)
        UNROLL for (int n = 0; n < distance; n++) parts[n] += parts[n + distance];
    UNROLL for (int distance = LANES / 2; distance; distance /= 2) parts[0] += swap_lanes(parts[0], distance);
    return parts[0][0];
}

INLINE float largest_lane(Floats x) {
    UNROLL for (int distance = LANES / 2; distance; distance /= 2) x = at_least(swap_lanes(x, distance), x);
    return x[0];
}
