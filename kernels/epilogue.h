/* From a product's integer sums to its output. */
#pragma once

#include "activations.h"

/* Writes the LANES outputs from `column` on, given their product and bias. `row` is the place of the row's first. */
INLINE void store_output(const Product *p, Activation activation, Floats y, size_t row, size_t column) {
    y = activate(y, activation);
    if (p->factor) y *= load_within(p->factor + row, column, p->columns);
    if (p->residual) y += load_within(p->residual + row, column, p->columns);
    store_within(p->y + row, column, p->columns, y);
}

/* The same from integer sums. `parameter` is the column's place in the steps and the bias. */
INLINE void finish(const Product *p, Activation activation, Ints sums, float row_step, size_t parameter, size_t row,
                   size_t column) {
    const Floats y = multiply_add(to_floats(sums) * row_step, load(p->steps + parameter), load(p->bias + parameter));
    store_output(p, activation, y, row, column);
}

/* And for two vectors of columns in each of some rows. */
INLINE void finish_tile(const Product *p, Ints sums[][2], size_t rows, const float *row_steps, size_t parameter,
                        size_t row, size_t column) {
#define FINISH(activation)                                                   \
    for (size_t at = 0; at < rows; at++, row += p->groups * p->columns)      \
        UNROLL for (int n = 0; n < 2; n++)                                   \
            finish(p, activation, sums[at][n], row_steps[at], parameter + n * LANES, row, column + n * LANES)
    if (column + 2 * LANES > p->columns) FINISH(p->activation);
    else if (p->activation == NO_ACTIVATION) FINISH(NO_ACTIVATION);
    else if (p->activation == GELU) FINISH(GELU);
    else FINISH(p->activation);
#undef FINISH
}

/* Fetches what `finish` will touch in `count` columns of some rows. */
INLINE void fetch_outputs(const Product *p, size_t row, size_t rows, size_t column, size_t count) {
    for (; rows; rows--, row += p->groups * p->columns)
        for (size_t at = row + column; at < row + smaller(column + count, p->columns); at += PANEL) {
            prefetch(p->y + at);
            if (p->residual) prefetch(p->residual + at);
            if (p->factor) prefetch(p->factor + at);
        }
}
