/* From a product's integer sums to its output. */
#pragma once

#include "activations.h"

/* Writes the LANES outputs from `column` on. `parameter` is that column's place in the steps and the bias, and `row`
 * is the place of its row's first output. */
INLINE void finish(const Product *p, Activation activation, Ints sums, float row_step, size_t parameter, size_t row,
                   size_t column) {
    Floats y = multiply_add(to_floats(sums) * row_step, load(p->steps + parameter), load(p->bias + parameter));
    y = activate(y, activation);
    if (p->factor) y *= load_within(p->factor + row, column, p->columns);
    if (p->residual) y += load_within(p->residual + row, column, p->columns);
    store_within(p->y + row, column, p->columns, y);
}
