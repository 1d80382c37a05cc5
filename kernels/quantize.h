/* Rounds one row of a product's input. Each function returns the row's step, which is what one unit is worth.
 *
 * The step of a row that holds a NaN or an infinity is NaN, and so are all of that row's outputs.
 * A row is written in lines of 64 bytes, which lie `stride` bytes apart, and is padded to a multiple of 64 channels.
 */
#pragma once

#include "kernels.h"

enum { LINE = 64 };

float int16_step(const float *x, size_t channels);
float quantize_int16(const float *x, size_t channels, char *lines, size_t stride);

/* `rotated` has room for the padded channels. */
float quantize_int8(const Product *product, const float *x, float *rotated, char *lines, size_t stride);
