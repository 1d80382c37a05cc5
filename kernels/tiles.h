/* The inner loops of the dense products: the exact sums of a few rows and two vectors of columns, held in registers.
 *
 * A step multiplies 4 bytes of each row, which are two int16 or four int8 channels, by one line of weights.
 */
#pragma once

#include "kernels.h"
#include "quantize.h"
#include "simd.h"

enum {
    TILE_ROWS = VECTOR_BITS == 512 ? 12 : 6,
    TILE_COLUMNS = 2 * LANES,
    LINE_STEPS = LINE / 4,
    WEIGHTS_AHEAD = 8 * LINE,
    INPUT_AHEAD = 2 * TILE_ROWS * LINE,
};

typedef struct {
    const char *input;        /* [lines, TILE_ROWS, LINE] */
    const char *weights;      /* [lines * LINE_STEPS, LINE] */
    size_t second;            /* bytes from the first vector of weights to the second */
    const int32_t *offsets;   /* int8: a line for each half line of input, and then one for their total */
    size_t second_offsets;
    size_t lines;
    const char *ahead;        /* weights to fetch meanwhile, */
    size_t ahead_lines;       /* this many lines for each line of input */
} Tile;

typedef Ints Sums[TILE_ROWS][2];

INLINE void fetch_ahead(const Tile *t, size_t line) {
    for (size_t n = 0; n < t->ahead_lines; n++) prefetch(t->ahead + (line * t->ahead_lines + n) * LINE);
}

/* From the second level of the cache into the first. The CPU's own prefetcher is too late for three streams. */
INLINE void fetch_near(const char *input, const char *weights, size_t second, int step) {
    if (VECTOR_BITS < 512) return;
    __builtin_prefetch(weights + step * LINE + WEIGHTS_AHEAD);
    __builtin_prefetch(weights + second + step * LINE + WEIGHTS_AHEAD);
    __builtin_prefetch(input + step * LINE + INPUT_AHEAD);
}

/* Adds `steps` steps to `sums`. A macro, since the sums are of two types, and a cast would make GCC spill them. */
#define ADD_STEPS(dot, sums, rows, steps, input, weights, second)                                     \
    for (int step = 0; step < (steps); step++) {                                                      \
        fetch_near(input, weights, second, step);                                                     \
        Ints left = load_ints((weights) + step * LINE), right = load_ints((weights) + (second) + step * LINE); \
        UNROLL for (int row = 0; row < (rows); row++) {                                               \
            Ints x = broadcast((input) + row * LINE + step * 4);                                      \
            sums[row][0] = dot(sums[row][0], x, left);                                                \
            sums[row][1] = dot(sums[row][1], x, right);                                               \
        }                                                                                             \
    }

#define EACH_SUM(rows) UNROLL for (int row = 0; row < (rows); row++) UNROLL for (int n = 0; n < 2; n++)

INLINE void sum_int16(const int rows, const Tile *t, Sums out) {
    Sums sums;
    EACH_SUM(rows) sums[row][n] = splat_int(0);
    for (size_t line = 0; line < t->lines; line++) {
        const char *input = t->input + line * TILE_ROWS * LINE, *weights = t->weights + line * LINE_STEPS * LINE;
        fetch_ahead(t, line);
        ADD_STEPS(dot_int16, sums, rows, LINE_STEPS, input, weights, t->second)
    }
    EACH_SUM(rows) out[row][n] = sums[row][n];
}

#if VNNI

INLINE void sum_int8(const int rows, const Tile *t, Sums out) {
    Sums sums;
    EACH_SUM(rows) sums[row][n] = load_ints(t->offsets + 2 * t->lines * PANEL + n * t->second_offsets);
    for (size_t line = 0; line < t->lines; line++) {
        const char *input = t->input + line * TILE_ROWS * LINE, *weights = t->weights + line * LINE_STEPS * LINE;
        fetch_ahead(t, line);
        ADD_STEPS(dot_int8, sums, rows, LINE_STEPS, input, weights, t->second)
    }
    EACH_SUM(rows) out[row][n] = sums[row][n];
}

#else

/* Sums are kept in 16 bits for half a line, which saves one instruction in three. They may wrap on the way, but the
 * limits on the lengths of both operands make them end within int16. */
INLINE void sum_int8(const int rows, const Tile *t, Sums out) {
    EACH_SUM(rows) out[row][n] = splat_int(0);
    for (size_t half = 0; half < 2 * t->lines; half++) {
        const char *input = t->input + half / 2 * TILE_ROWS * LINE + half % 2 * LINE / 2;
        const char *weights = t->weights + half * LINE_STEPS / 2 * LINE;
        Halves sums[TILE_ROWS][2];
        if (half % 2 == 0) fetch_ahead(t, half / 2);
        EACH_SUM(rows) sums[row][n] = (Halves)load_ints(t->offsets + half * PANEL + n * t->second_offsets);
        ADD_STEPS(dot_int8, sums, rows, LINE_STEPS / 2, input, weights, t->second)
        __asm__ volatile("" ::: "memory"); /* `out` stays in memory: the registers are taken */
        EACH_SUM(rows) out[row][n] = dot_int16(out[row][n], (Ints)sums[row][n], splat_int(0x10001));
    }
}

#endif

/* Each count of rows gets loops of its own. */
static __attribute__((noinline)) void sum_tile(size_t rows, const Tile *tile, Sums out) {
#define ROWS(count) case count: tile->offsets ? sum_int8(count, tile, out) : sum_int16(count, tile, out); break;
    switch (rows) {
        ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6)
#if VECTOR_BITS == 512
        ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
#endif
    }
#undef ROWS
}
