/* Stands in for the compiler's header, so that the kernels run on a CPU that lacks their instruction set. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#if defined(__SSE2__)
#include_next <immintrin.h>
#endif
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>
#include <simde/x86/fma.h>

/* SIMDe 0.7 gives this alias the arguments of the masked form. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* It has no such conversion. */
static inline simde__m512i emulated_cvtps_epi32(simde__m512 x) {
    simde__m512_private from = simde__m512_to_private(x);
    simde__m512i_private to;
    for (int half = 0; half < 2; half++) to.m256i[half] = simde_mm256_cvtps_epi32(from.m256[half]);
    return simde__m512i_from_private(to);
}
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32

/* Nor has it AMX. Every tile is taken to have 16 rows of 64 bytes, which is all that the kernels configure. */
#if AMX
#include <string.h>
static _Thread_local union {
    unsigned char bytes[16][64];
    unsigned sums[16][16];
    float floats[16][16];
} emulated_tiles[8];

static inline void emulated_tile_copy(void *to, size_t to_stride, const void *from, size_t from_stride) {
    for (int row = 0; row < 16; row++) memcpy((char *)to + row * to_stride, (const char *)from + row * from_stride, 64);
}

/* A sign of 128 reads the bytes as signed, and 0 as unsigned. */
static __attribute__((optimize("O3"), no_sanitize_address, unused)) void emulated_tile_dot(int sums, int a, int b, int a_sign, int b_sign) {
    int weights[64][16];
    for (int k = 0; k < 64; k++)
        for (int column = 0; column < 16; column++)
            weights[k][column] = (emulated_tiles[b].bytes[k / 4][4 * column + k % 4] ^ b_sign) - b_sign;
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 64; k++) {
            const int x = (emulated_tiles[a].bytes[row][k] ^ a_sign) - a_sign;
            for (int column = 0; column < 16; column++) emulated_tiles[sums].sums[row][column] += (unsigned)(x * weights[k][column]);
        }
}

/* Each 32 bits of `a` and `b` are two bf16, which are the upper halves of floats. */
static __attribute__((optimize("O3"), no_sanitize_address, unused)) void emulated_tile_dot_bf16(int sums, int a, int b) {
    union {
        unsigned bits[2][16][16];
        float values[2][16][16];
    } x, weights;
    for (int row = 0; row < 16; row++)
        for (int n = 0; n < 16; n++) {
            const unsigned left = emulated_tiles[a].sums[row][n], right = emulated_tiles[b].sums[row][n];
            x.bits[0][row][n] = left << 16, x.bits[1][row][n] = left & 0xFFFF0000;
            weights.bits[0][row][n] = right << 16, weights.bits[1][row][n] = right & 0xFFFF0000;
        }
    for (int row = 0; row < 16; row++) {
        float found[16];
        for (int column = 0; column < 16; column++) found[column] = emulated_tiles[sums].floats[row][column];
        for (int k = 0; k < 32; k++)
            for (int column = 0; column < 16; column++) found[column] += x.values[k % 2][row][k / 2] * weights.values[k % 2][k / 2][column];
        for (int column = 0; column < 16; column++) emulated_tiles[sums].floats[row][column] = found[column];
    }
}

#undef _tile_dpbf16ps
#define _tile_dpbf16ps emulated_tile_dot_bf16
#undef _tile_zero
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbuud
#undef _tile_dpbusd
#undef _tile_dpbsud
#undef _tile_dpbssd
#define _tile_loadconfig(config) (void)(config)
#define _tile_zero(tile) memset(&emulated_tiles[tile], 0, 1024)
#define _tile_loadd(tile, from, stride) emulated_tile_copy(&emulated_tiles[tile], 64, from, stride)
#define _tile_stream_loadd _tile_loadd
#define _tile_stored(tile, to, stride) emulated_tile_copy(to, stride, &emulated_tiles[tile], 64)
#define _tile_dpbuud(sums, a, b) emulated_tile_dot(sums, a, b, 0, 0)
#define _tile_dpbusd(sums, a, b) emulated_tile_dot(sums, a, b, 0, 128)
#define _tile_dpbsud(sums, a, b) emulated_tile_dot(sums, a, b, 128, 0)
#define _tile_dpbssd(sums, a, b) emulated_tile_dot(sums, a, b, 128, 128)
#endif
