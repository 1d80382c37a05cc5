/* Attention in fp32, a block of queries at a time, so that its memory grows with the length and not with its square.
 *
 * Each lane is one query. The softmax then needs no sum across lanes, and keys and values are read as they lie.
 */
#include <stdlib.h>

#include "activations.h"

enum { QUERIES = 2 * LANES, ROWS = VECTOR_BITS == 512 ? 12 : 6, KEYS_AT_ONCE = 128 };

/* out[row] (+)= the sum over n < count of scalars[row * row_stride + n * stride] * vectors[n]. */
typedef struct {
    const float *scalars;
    size_t row_stride, stride, count;
    const float *vectors;     /* [count, QUERIES] */
    float *out;               /* [rows, QUERIES] */
    bool add;
} Sum;

INLINE void sum_tile(const int rows, const int vectors, const Sum *s, size_t first, size_t row_stride) {
    const float *scalars = s->scalars + first * row_stride, *in = s->vectors;
    float *out = s->out + first * QUERIES;
    Floats sums[ROWS][2];
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) sums[row][v] = s->add ? load(out + row * QUERIES + v * LANES) : splat(0);
    for (size_t n = s->count; n; n--, scalars += s->stride, in += QUERIES) {
        Floats x[2] = {load(in), load(in + (vectors - 1) * LANES)};
        UNROLL for (int row = 0; row < rows; row++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[row][v] = multiply_add(splat(scalars[row * row_stride]), x[v], sums[row][v]);
    }
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) store(out + row * QUERIES + v * LANES, sums[row][v]);
}

INLINE void sum_rows(const int vectors, const Sum *s, size_t rows, size_t row_stride) {
    size_t row = 0;
    for (; row + ROWS <= rows; row += ROWS) sum_tile(ROWS, vectors, s, row, row_stride);
    for (; row + 4 <= rows; row += 4) sum_tile(4, vectors, s, row, row_stride);
    for (; row < rows; row++) sum_tile(1, vectors, s, row, row_stride);
}

static __attribute__((noinline)) void sum_products(const Sum *s, size_t rows, int vectors) {
    if (s->row_stride == 1) vectors == 2 ? sum_rows(2, s, rows, 1) : sum_rows(1, s, rows, 1);
    else vectors == 2 ? sum_rows(2, s, rows, s->row_stride) : sum_rows(1, s, rows, s->row_stride);
}

/* Turns one vector's scores into unnormalized weights, and returns their sum. `bias` is the first key's, or NULL. */
static Floats softmax(float *scores, size_t keys, const float *bias) {
    Floats top = splat(-__builtin_inff()), sum = {0};
    for (size_t key = 0; key < keys; key++) {
        Floats score = load(scores + key * QUERIES);
        if (bias) store(scores + key * QUERIES, score += load(bias - key));
        top = at_least(score, top);
    }
    for (size_t key = 0; key < keys; key++) {
        Floats weight = power_of_two((load(scores + key * QUERIES) - top) * LOG2_E);
        store(scores + key * QUERIES, weight);
        sum += weight;
    }
    return sum;
}

/* The `count` queries from `first` on, scaled, into the lanes of `turned`. The other lanes are 0. */
static void load_queries(const Head *h, size_t first, size_t count, float *turned) {
    for (size_t at = 0; at < h->size; at += LANES) {
        Floats block[LANES];
        UNROLL for (size_t n = 0; n < LANES; n++)
            block[n] = n < count ? load_within(h->query + (first + n) * h->query_stride, at, h->size) * h->scale : splat(0);
        transpose(block);
        UNROLL for (size_t n = 0; n < LANES; n++) store(turned + (at + n) * QUERIES, block[n]);
    }
}

static void store_outputs(const Head *h, size_t first, size_t count, const float *turned, Floats factor) {
    for (size_t at = 0; at < h->size; at += LANES) {
        Floats block[LANES];
        UNROLL for (size_t n = 0; n < LANES; n++) block[n] = load(turned + (at + n) * QUERIES) * factor;
        transpose(block);
        UNROLL for (size_t n = 0; n < LANES; n++)
            if (n < count) store_within(h->y + (first + n) * h->y_stride, at, h->size, block[n]);
    }
}

/* `turned` is [padded size, QUERIES], and `scores` [keys, QUERIES]. `bias` is by query minus key. */
static void attend_block(const Head *h, size_t first, const float *bias, float *turned, float *scores) {
    const size_t queries = smaller(QUERIES, h->queries - first), size = h->size;
    /* What is left out follows from blocks of 32 queries, so that it is the same at every vector width. */
    const size_t block = h->position + first / 32 * 32, skipped = h->local && block > h->reach ? block - h->reach : 0;
    const size_t end = h->causal ? block + 32 : h->local ? block + 32 + h->reach : h->keys;
    const size_t keys = smaller(h->keys, end) - skipped;
    const float *key_rows = h->key + skipped * h->key_stride, *value_rows = h->value + skipped * h->key_stride;
    const int vectors = (int)divide_up(queries, LANES);
    for (size_t at = 0; at < queries; at += LANES) load_queries(h, first + at, queries - at, turned + at);
    sum_products(&(Sum){key_rows, h->key_stride, 1, size, turned, scores, false}, keys, vectors);

    float inverse[QUERIES];
    for (int v = 0; v < vectors; v++)
        store(inverse + v * LANES, 1 / softmax(scores + v * LANES, keys, bias ? bias + first + v * LANES - skipped : NULL));
    for (size_t key = 0; key < keys; key += KEYS_AT_ONCE) {
        Sum values = {value_rows + key * h->key_stride, 1, h->key_stride, smaller(KEYS_AT_ONCE, keys - key),
                      scores + key * QUERIES, turned, key > 0};
        sum_products(&values, size, vectors);
    }
    for (size_t at = 0; at < queries; at += LANES) store_outputs(h, first + at, queries - at, turned + at, load(inverse + at));
}

static const float *gathered(const float *from, const Head *h, size_t stride, float *to) {
    for (size_t key = 0; key < h->keys; key++) memcpy(to + key * stride, from + key * h->key_stride, h->size * sizeof(float));
    return to;
}

bool attend(const Head *given) {
    Head h = *given;
    /* Keys and values that several blocks read are first gathered, since their rows lie far apart. */
    const size_t stride = h.queries > QUERIES && h.key_stride > compact_stride(h.size) ? compact_stride(h.size) : 0;
    const size_t distances = h.bias ? h.queries + h.keys + QUERIES : 0;
    const size_t padded = divide_up(h.size, LANES) * LANES, floats = (padded + h.keys) * QUERIES + 2 * h.keys * stride + distances;
    float *turned = aligned_alloc(64, divide_up(floats, 16) * 64);
    if (!turned) return false;
    float *scores = turned + padded * QUERIES, *copies = scores + h.keys * QUERIES, *bias = copies + 2 * h.keys * stride;
    if (stride) {
        h.key = gathered(given->key, given, stride, copies);
        h.value = gathered(given->value, given, stride, copies + h.keys * stride);
        h.key_stride = stride;
    }
    for (size_t n = 0; n < distances; n++) { /* n is the query minus the key, plus `keys` */
        size_t shifted = h.keys + h.reach - h.position;
        bias[n] = h.bias[n > shifted ? 0 : smaller(shifted - n, 2 * h.reach)];
    }
    for (size_t first = 0; first < h.queries; first += QUERIES)
        attend_block(&h, first, h.bias ? bias + h.keys : NULL, turned, scores);
    free(turned);
    return true;
}
