/* Products in which each lane is one row of the input, and the other operand is read as it lies. */
#pragma once

#include "kernels.h"
#include "simd.h"

enum { ACROSS = 2 * LANES, ROWS = VECTOR_BITS == 512 ? 12 : 6 };

/* out[row] (+)= the sum over n < count of scalars[row * row_stride + n * stride] * vectors[n]. */
typedef struct {
    const float *scalars;
    size_t row_stride, stride, count;
    const float *vectors;     /* [count, ACROSS] */
    float *out;               /* [rows, ACROSS] */
    bool add;
} Sum;

INLINE void sum_tile(const int rows, const int vectors, const Sum *s, size_t first, size_t row_stride) {
    const float *scalars = s->scalars + first * row_stride, *in = s->vectors;
    float *out = s->out + first * ACROSS;
    Floats sums[ROWS][2];
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) sums[row][v] = s->add ? load(out + row * ACROSS + v * LANES) : splat(0);
    for (size_t n = s->count; n; n--, scalars += s->stride, in += ACROSS) {
        Floats x[2] = {load(in), load(in + (vectors - 1) * LANES)};
        UNROLL for (int row = 0; row < rows; row++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[row][v] = multiply_add(splat(scalars[row * row_stride]), x[v], sums[row][v]);
    }
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) store(out + row * ACROSS + v * LANES, sums[row][v]);
}

INLINE void sum_rows(const int vectors, const Sum *s, size_t rows, size_t row_stride) {
    size_t row = 0;
    for (; row + ROWS <= rows; row += ROWS) sum_tile(ROWS, vectors, s, row, row_stride);
    for (; row + 4 <= rows; row += 4) sum_tile(4, vectors, s, row, row_stride);
    for (; row < rows; row++) sum_tile(1, vectors, s, row, row_stride);
}

static __attribute__((noinline, unused)) void sum_products(const Sum *s, size_t rows, int vectors) {
    if (s->row_stride == 1) vectors == 2 ? sum_rows(2, s, rows, 1) : sum_rows(1, s, rows, 1);
    else vectors == 2 ? sum_rows(2, s, rows, s->row_stride) : sum_rows(1, s, rows, s->row_stride);
}

/* Up to LANES `rows` of `size` floats, times `factor`, into the lanes of `turned` [padded size, ACROSS]. Other lanes get 0. */
INLINE void into_lanes(const float *rows, size_t stride, size_t count, size_t size, float factor, float *turned) {
    for (size_t at = 0; at < size; at += LANES) {
        Floats block[LANES];
        UNROLL for (size_t n = 0; n < LANES; n++)
            block[n] = n < count ? load_within(rows + n * stride, at, size) * factor : splat(0);
        transpose(block);
        UNROLL for (size_t n = 0; n < LANES; n++) store(turned + (at + n) * ACROSS, block[n]);
    }
}

/* The other way, with a factor for each lane. */
INLINE void out_of_lanes(const float *turned, Floats factor, float *rows, size_t stride, size_t count, size_t size) {
    for (size_t at = 0; at < size; at += LANES) {
        Floats block[LANES];
        UNROLL for (size_t n = 0; n < LANES; n++) block[n] = load(turned + (at + n) * ACROSS) * factor;
        transpose(block);
        UNROLL for (size_t n = 0; n < LANES; n++)
            if (n < count) store_within(rows + n * stride, at, size, block[n]);
    }
}
