/* Layer and RMS normalization. */
#include <math.h>

#include "kernels.h"
#include "simd.h"

enum { TASK_ROWS = 32 };

/* The mean of x - centre, or of its square. */
INLINE float mean(const float *x, size_t channels, float centre, const bool squared) {
    Floats sums[BLOCK_VECTORS] = {{0}};
    for (size_t block = 0; block < channels; block += BLOCK)
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++) {
            const size_t at = block + n * LANES;
            Floats value = load_within(x, at, channels) - centre;
            if (at + LANES > channels) value = (Floats)((Ints)value & (lane_numbers() + (int)at < (int)channels));
            sums[n] += squared ? value * value : value;
        }
    return block_sum(sums) / (float)channels;
}

static void normalize_rows(void *shared, size_t number) {
    const Norm norm = *(const Norm *)shared;
    const size_t channels = norm.channels;
    for (size_t row = number * TASK_ROWS; row < smaller(norm.rows, (number + 1) * TASK_ROWS); row++) {
        const float *x = norm.x + row * channels;
        const float centre = norm.shift ? mean(x, channels, 0, false) : 0, variance = mean(x, channels, centre, true);
        const float inverse = isfinite(variance) ? 1 / sqrtf(variance + norm.epsilon) : NAN;
        for (size_t at = 0; at < channels; at += LANES) {
            Floats y = (load_within(x, at, channels) - centre) * inverse * load_within(norm.scale, at, channels);
            store_within(norm.y + row * channels, at, channels, norm.shift ? y + load_within(norm.shift, at, channels) : y);
        }
    }
}

void normalize(const Norm *norm, Threads *threads) {
    threads->run(threads, normalize_rows, divide_up(norm->rows, TASK_ROWS), (void *)norm);
}
