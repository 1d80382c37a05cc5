/* Attention with both products in int16. As in attention.c, each lane is one query, and it holds two int16.
 *
 * Each channel of the keys and of the values has a step of its own, so that a large channel costs the others nothing.
 * The weights are rounded for KEYS_AT_ONCE keys at a time: one key that takes nearly all attention would otherwise
 * round a long input's small weights to 0.
 */
#include <math.h>
#include <stdlib.h>

#include "attention.h"

enum { KEYS_AT_ONCE = 64 };

/* The Euclidean lengths of a query or of some keys' weights, and of what they multiply. With these, no sum overflows. */
#define OWN_LENGTH 32766.f
#define OTHER_LENGTH 64000.f
#define LEAST_STEP 1e-18f

typedef struct {
    size_t size;              /* padded */
    float *key_steps, *value_steps;
    int32_t *keys;            /* [keys, size / 2]: two channels each */
    int32_t *values;          /* [keys / 2, size]: two keys each */
    float *turned;            /* [size, ACROSS] */
    float *scores;            /* [padded keys, ACROSS] */
    int32_t *units;           /* [any, ACROSS]: of the queries, and then of the weights */
} Scratch;

INLINE Ints paired(Floats low, Floats high) {
    return (round_to_ints(low) & 0xFFFF) | (Ints)SIMD(slli_epi32)((Raw)round_to_ints(high), 16);
}

/* At these steps each channel's largest value is `limit`. One that is not finite makes its step NaN. */
static void find_steps(const Head *h, const float *rows, size_t padded, float limit, float *steps, float *inverses) {
    for (size_t at = 0; at < padded; at += LANES) store(steps + at, splat(0)), store(inverses + at, splat(0));
    for (size_t key = 0; key < h->keys; key++, rows += h->key_stride)
        for (size_t at = 0; at < padded; at += LANES) {
            const Floats x = load_within(rows, at, h->size);
            store(steps + at, at_least(absolute(x), load(steps + at)));
            store(inverses + at, multiply_add(x, splat(0), load(inverses + at)));
        }
    for (size_t at = 0; at < padded; at += LANES) {
        const Floats step = at_least(splat(LEAST_STEP), load(steps + at) / limit) + load(inverses + at);
        store(steps + at, step), store(inverses + at, 1 / step);
    }
}

static void round_keys_and_values(const Head *h, const Scratch *s) {
    const size_t size = s->size;
    float *inverses = s->turned;
    find_steps(h, h->key, size, fminf(OTHER_LENGTH / sqrtf((float)h->size), INT16_MAX), s->key_steps, inverses);
    for (size_t key = 0; key < h->keys; key++)
        for (size_t at = 0; at < size; at += LANES)
            store_int16(s->keys + (key * size + at) / 2,
                        round_to_ints(load_within(h->key + key * h->key_stride, at, h->size) * load(inverses + at)));
    find_steps(h, h->value, size, OTHER_LENGTH / sqrtf(KEYS_AT_ONCE), s->value_steps, inverses);
    for (size_t key = 0; key < h->keys; key += 2) {
        const float *even = h->value + key * h->key_stride, *odd = key + 1 < h->keys ? even + h->key_stride : even;
        for (size_t at = 0; at < size; at += LANES) {
            const Floats inverse = load(inverses + at);
            store_ints(s->values + key / 2 * size + at,
                       paired(load_within(even, at, h->size) * inverse, load_within(odd, at, h->size) * inverse));
        }
    }
}

/* Gives the step of each query in one vector of lanes. */
static Floats round_queries(const Scratch *s, size_t lane) {
    float *turned = s->turned + lane;
    Floats squares[2] = {{0}};
    for (size_t at = 0; at < s->size; at += 2)
        UNROLL for (int n = 0; n < 2; n++) {
            const Floats x = load(turned + (at + n) * ACROSS) * s->key_steps[at + n];
            store(turned + (at + n) * ACROSS, x);
            squares[n] = multiply_add(x, x, squares[n]);
        }
    const Floats step = at_least(splat(LEAST_STEP), (Floats)SIMD(sqrt_ps)(squares[0] + squares[1]) / OWN_LENGTH);
    const Floats inverse = 1 / step;
    for (size_t at = 0; at < s->size; at += 2)
        store_ints(s->units + at / 2 * ACROSS + lane,
                   paired(load(turned + at * ACROSS) * inverse, load(turned + (at + 1) * ACROSS) * inverse));
    return step;
}

/* As `Sum` in lanes.h. The sums are multiplied by `steps`. Scores get their bias, and other sums are added to `out`. */
typedef struct {
    const int32_t *scalars;
    size_t stride, count;     /* stride: of the rows for scores, and else of the terms */
    const int32_t *vectors;
    float *out;
    Floats steps[2], top[2];
    const float *bias;        /* the first row's, or NULL */
} IntSum;

INLINE void int_tile(const bool scores, const int rows, const int vectors, IntSum *s, size_t first) {
    const size_t row_stride = scores ? s->stride : 1, stride = scores ? 1 : s->stride;
    const int32_t *scalars = s->scalars + first * row_stride, *in = s->vectors;
    float *out = s->out + first * ACROSS;
    Ints sums[ROWS][2] = {{{0}}};
    for (size_t n = s->count; n; n--, scalars += stride, in += ACROSS) {
        const Ints x[2] = {load_ints(in), load_ints(in + (vectors - 1) * LANES)};
        UNROLL for (int row = 0; row < rows; row++)
            UNROLL for (int v = 0; v < vectors; v++) sums[row][v] = dot_int16(sums[row][v], splat_int(scalars[row * row_stride]), x[v]);
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        const float *bias = scores ? s->bias : NULL;
        Floats step = s->steps[v], top = s->top[v];
        UNROLL for (int row = 0; row < rows; row++) {
            const Floats before = !scores ? load(out + row * ACROSS + v * LANES) : bias ? load(bias - first - row + v * LANES) : splat(0);
            const Floats y = multiply_add(to_floats(sums[row][v]), step, before);
            store(out + row * ACROSS + v * LANES, y);
            top = at_least(y, top);
        }
        if (scores) s->top[v] = top;
    }
}

INLINE void int_rows(const bool scores, const int vectors, IntSum *s, size_t rows) {
    size_t row = 0;
    for (; row + ROWS <= rows; row += ROWS) int_tile(scores, ROWS, vectors, s, row);
    for (; row + 4 <= rows; row += 4) int_tile(scores, 4, vectors, s, row);
    for (; row < rows; row++) int_tile(scores, 1, vectors, s, row);
}

static __attribute__((noinline)) void sum_scores(IntSum *s, size_t keys, int vectors) {
    vectors == 2 ? int_rows(true, 2, s, keys) : int_rows(true, 1, s, keys);
}

static __attribute__((noinline)) void sum_values(IntSum *s, size_t size, int vectors) {
    vectors == 2 ? int_rows(false, 2, s, size) : int_rows(false, 1, s, size);
}

/* Turns one vector's scores, in powers of two, into rounded weights, and adds them to `total`. Gives their step. */
static Floats round_weights(float *scores, size_t keys, Floats top, int32_t *units, Floats *total) {
    Floats sum = {0}, squares = splat(0x1p-100f); /* which keeps it from being a denormal */
    for (size_t key = keys; key % AT_ONCE; key++) store(scores + key * ACROSS, splat(-__builtin_inff()));
    for (float *at = scores; at < scores + keys * ACROSS; at += AT_ONCE * ACROSS) {
        Floats weights[AT_ONCE];
        EACH(AT_ONCE) weights[n] = load(at + n * ACROSS) - top;
        powers_of_two(AT_ONCE, weights);
        EACH(AT_ONCE) store(at + n * ACROSS, weights[n]), sum += weights[n], squares = multiply_add(weights[n], weights[n], squares);
    }
    const Floats step = (Floats)SIMD(sqrt_ps)(squares) / OWN_LENGTH, inverse = 1 / step;
    for (size_t key = 0; key < keys; key += 2, units += ACROSS)
        store_ints(units, paired(load(scores + key * ACROSS) * inverse, load(scores + (key + 1) * ACROSS) * inverse));
    *total += sum;
    return step;
}

static void attend_block(const Head *h, const Scratch *s, size_t first, const float *bias) {
    const size_t queries = smaller(ACROSS, h->queries - first), size = s->size;
    const Keys seen = keys_in_sight(h, first);
    const size_t skipped = seen.first / 2 * 2, keys = seen.first + seen.count - skipped;
    const int vectors = (int)divide_up(queries, LANES);
    IntSum scores = {.scalars = s->keys + skipped * size / 2, .stride = size / 2, .count = divide_up(h->size, 2),
                     .vectors = s->units, .out = s->scores, .bias = bias ? bias + first - skipped : NULL};
    for (size_t at = 0; at < queries; at += LANES) {
        into_lanes(h->query + (first + at) * h->query_stride, h->query_stride, queries - at, h->size, h->scale * LOG2_E, s->turned + at);
        for (size_t channel = h->size; channel < size; channel++) store(s->turned + channel * ACROSS + at, splat(0));
        scores.steps[at / LANES] = round_queries(s, at), scores.top[at / LANES] = splat(-__builtin_inff());
    }
    sum_scores(&scores, keys, vectors);

    Floats totals[2] = {{0}};
    memset(s->turned, 0, size * ACROSS * sizeof(float));
    for (size_t key = 0; key < keys; key += KEYS_AT_ONCE) {
        const size_t count = smaller(KEYS_AT_ONCE, keys - key);
        IntSum values = {.scalars = s->values + (skipped + key) / 2 * size, .stride = size, .count = divide_up(count, 2),
                         .vectors = s->units, .out = s->turned};
        for (size_t v = 0, at = 0; at < queries; v++, at += LANES)
            values.steps[v] = round_weights(s->scores + key * ACROSS + at, count, scores.top[v], s->units + at, &totals[v]);
        sum_values(&values, h->size, vectors);
    }
    for (size_t at = 0; at < queries; at += LANES) {
        for (float *y = s->turned + at, *step = s->value_steps; step < s->value_steps + h->size; y += ACROSS) store(y, load(y) * *step++);
        out_of_lanes(s->turned + at, 1 / totals[at / LANES], h->y + (first + at) * h->y_stride, h->y_stride, queries - at, h->size);
    }
}

bool attend_int16(const Head *h) {
    if (!h->queries) return true;
    const size_t size = divide_up(h->size, 16) * 16, keys = divide_up(h->keys, AT_ONCE) * AT_ONCE, units = (size + KEYS_AT_ONCE) / 2;
    const size_t floats = (size + keys + units) * ACROSS + 2 * size + keys * size + count_distances(h);
    Scratch s = {.size = size, .turned = aligned_alloc(64, divide_up(floats, 16) * 64)};
    if (!s.turned) return false;
    s.scores = s.turned + size * ACROSS, s.key_steps = s.scores + keys * ACROSS, s.value_steps = s.key_steps + size;
    s.units = (int32_t *)(s.value_steps + size), s.keys = s.units + units * ACROSS, s.values = s.keys + keys * size / 2;
    const float *bias = bias_by_distance(h, LOG2_E, (float *)(s.values + keys * size / 2));
    round_keys_and_values(h, &s);
    for (size_t first = 0; first < h->queries; first += ACROSS) attend_block(h, &s, first, bias);
    free(s.turned);
    return true;
}
