#include "quantize.h"

#include <math.h>

#include "simd.h"

/* By the Cauchy-Schwarz inequality, a sum of products is at most the product of the two Euclidean lengths. These
 * limits, with those of the weights, keep every sum within int32, and every sum of 16 int8 products within int16. */
#define INT16_LENGTH 46000.f
#define INT8_LENGTH 198.f

/* Values whose squares underflow round to 0 at this step. */
#define LEAST_STEP 1e-18f

static float step_for(float squares, float by_length, float by_largest) {
    return isfinite(squares) ? fmaxf(fmaxf(by_length, by_largest), LEAST_STEP) : NAN;
}

float int16_step(const float *x, size_t channels) {
    Floats squares[BLOCK_VECTORS] = {{0}}, largest[2] = {{0}};
    for (size_t block = 0; block < channels; block += BLOCK)
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++) {
            Floats value = load_within(x, block + n * LANES, channels);
            squares[n] += value * value;
            largest[n % 2] = at_least(absolute(value), largest[n % 2]);
        }
    float sum = block_sum(squares);
    return step_for(sum, sqrtf(sum) / INT16_LENGTH, largest_lane(at_least(largest[0], largest[1])) / INT16_MAX);
}

float quantize_int16(const float *x, size_t channels, char *lines, size_t stride) {
    const float step = int16_step(x, channels), inverse = 1 / step;
    for (size_t block = 0; block < channels; block += BLOCK, lines += 2 * stride)
        UNROLL for (int at = 0; at < BLOCK; at += LANES) {
            Ints units = round_to_ints(load_within(x, block + at, channels) * inverse);
            store_int16(lines + at / 32 * stride + at % 32 * sizeof(int16_t), units);
        }
    return step;
}

/* The Hadamard transform of 64 channels, unnormalized. */
INLINE void rotate_block(Floats v[BLOCK_VECTORS]) {
    UNROLL for (int distance = 1; distance < LANES; distance *= 2) {
        Floats signs = to_floats(((lane_numbers() & distance) != 0) | 1);
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++) v[n] = multiply_add(v[n], signs, swap_lanes(v[n], distance));
    }
    UNROLL for (int distance = 1; distance < BLOCK_VECTORS; distance *= 2)
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++)
            if (!(n & distance)) {
                Floats sum = v[n] + v[n + distance];
                v[n + distance] = v[n] - v[n + distance];
                v[n] = sum;
            }
}

/* Centres, scales and rotates `p->rotation` channels from `first` on. */
static void rotate(const Product *p, const float *x, size_t first, float *rotated) {
    const size_t end = first + p->rotation;
    for (size_t block = first; block < end; block += BLOCK) {
        Floats v[BLOCK_VECTORS];
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++) {
            size_t at = block + n * LANES;
            v[n] = (load_within(x, at, p->channels) - load(p->centre + at)) * load(p->scale + at);
        }
        rotate_block(v);
        UNROLL for (int n = 0; n < BLOCK_VECTORS; n++) store(rotated + block + n * LANES, v[n]);
    }
    for (size_t distance = BLOCK; distance < p->rotation; distance *= 2)
        for (size_t pair = first; pair < end; pair += 2 * distance)
            for (size_t at = pair; at < pair + distance; at += LANES) {
                Floats a = load(rotated + at), b = load(rotated + at + distance);
                store(rotated + at, a + b);
                store(rotated + at + distance, a - b);
            }
}

/* Of 32 channels, one int16 sum takes the numbers 0, 1, 4, 5, 8, 9 and so on, and another the rest. Each lane gets the
 * squared length of its own 16. */
INLINE Floats squares_by_sum(const float *x, Floats *largest) {
    enum { VECTORS = 32 / LANES };
    Floats squares[VECTORS];
    UNROLL for (int n = 0; n < VECTORS; n++) {
        Floats value = load(x + n * LANES);
        squares[n] = value * value;
        *largest = at_least(absolute(value), *largest);
    }
    UNROLL for (int distance = VECTORS / 2; distance; distance /= 2)
        UNROLL for (int n = 0; n < distance; n++) squares[n] += squares[n + distance];
    UNROLL for (int distance = LANES / 2; distance; distance /= 2)
        if (distance != 2) squares[0] += swap_lanes(squares[0], distance);
    return squares[0];
}

float quantize_int8(const Product *p, const float *x, float *rotated, char *lines, size_t stride) {
    const size_t padded = divide_up(p->channels, BLOCK) * BLOCK;
    Floats largest = {0}, longest = {0}, all = {0};
    for (size_t first = 0; first < padded; first += p->rotation) {
        rotate(p, x, first, rotated);
        for (size_t at = first; at < first + p->rotation; at += 32) {
            Floats squares = squares_by_sum(rotated + at, &largest);
            longest = at_least(squares, longest);
            all += squares;
        }
    }
    const float step = step_for(all[0] + all[2], sqrtf(largest_lane(longest)) / INT8_LENGTH, largest_lane(largest) / INT8_MAX);
    const float inverse = 1 / step;
    for (size_t block = 0; block < padded; block += BLOCK, lines += stride)
        UNROLL for (int at = 0; at < BLOCK; at += LANES)
            store_uint8(lines + at, round_to_ints(load(rotated + block + at) * inverse));
    return step;
}
