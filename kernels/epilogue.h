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
    const size_t stride = p->groups * p->columns;
    size_t at = 0;
    if (column + 2 * LANES <= p->columns) {
        const Floats steps[2] = {load(p->steps + parameter), load(p->steps + parameter + LANES)};
        const Floats bias[2] = {load(p->bias + parameter), load(p->bias + parameter + LANES)};
        for (; at + AT_ONCE / 2 <= rows; at += AT_ONCE / 2) {
#define PLACE (row + (at + n / 2) * stride + column + n % 2 * LANES)
            Floats y[AT_ONCE];
            EACH(AT_ONCE) y[n] = multiply_add(to_floats(sums[at + n / 2][n % 2]) * row_steps[at + n / 2], steps[n % 2], bias[n % 2]);
            if (p->activation == GELU) gelus(AT_ONCE, y);
            else if (p->activation) EACH(AT_ONCE) y[n] = activate(y[n], p->activation);
            if (p->factor) EACH(AT_ONCE) y[n] *= load(p->factor + PLACE);
            if (p->residual) EACH(AT_ONCE) y[n] += load(p->residual + PLACE);
            EACH(AT_ONCE) store(p->y + PLACE, y[n]);
#undef PLACE
        }
    }
    for (; at < rows; at++)
        EACH(2) finish(p, p->activation, sums[at][n], row_steps[at], parameter + n * LANES, row + at * stride, column + n * LANES);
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
