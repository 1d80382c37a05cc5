/* Attention in fp32, a block of queries at a time, so that its memory grows with the length and not with its square.
 *
 * Each lane is one query. The softmax then needs no sum across lanes, and keys and values are read as they lie.
 */
#include <stdlib.h>

#include "attention.h"

enum { KEYS_AT_ONCE = 128 };

/* Turns one vector's scores into unnormalized weights, and returns their sum. `bias` is the first key's, or NULL. */
static Floats softmax(float *scores, size_t keys, const float *bias) {
    Floats top = splat(-__builtin_inff()), sum = {0};
    for (size_t key = 0; key < keys; key++) {
        Floats score = load(scores + key * ACROSS);
        if (bias) store(scores + key * ACROSS, score += load(bias - key));
        top = at_least(score, top);
    }
    for (size_t key = 0; key < keys; key++) {
        Floats weight = power_of_two((load(scores + key * ACROSS) - top) * LOG2_E);
        store(scores + key * ACROSS, weight);
        sum += weight;
    }
    return sum;
}

/* `turned` is [padded size, ACROSS], and `scores` [keys, ACROSS]. `bias` is by query minus key. */
static void attend_block(const Head *h, size_t first, const float *bias, float *turned, float *scores) {
    const size_t queries = smaller(ACROSS, h->queries - first), size = h->size;
    const Keys seen = keys_in_sight(h, first);
    const size_t skipped = seen.first, keys = seen.count;
    const float *key_rows = h->key + skipped * h->key_stride, *value_rows = h->value + skipped * h->key_stride;
    const int vectors = (int)divide_up(queries, LANES);
    for (size_t at = 0; at < queries; at += LANES)
        into_lanes(h->query + (first + at) * h->query_stride, h->query_stride, queries - at, size, h->scale, turned + at);
    sum_products(&(Sum){key_rows, h->key_stride, 1, size, turned, scores, false}, keys, vectors);

    float inverse[ACROSS];
    for (int v = 0; v < vectors; v++)
        store(inverse + v * LANES, 1 / softmax(scores + v * LANES, keys, bias ? bias + first + v * LANES - skipped : NULL));
    for (size_t key = 0; key < keys; key += KEYS_AT_ONCE) {
        Sum values = {value_rows + key * h->key_stride, 1, h->key_stride, smaller(KEYS_AT_ONCE, keys - key),
                      scores + key * ACROSS, turned, key > 0};
        sum_products(&values, size, vectors);
    }
    for (size_t at = 0; at < queries; at += LANES)
        out_of_lanes(turned + at, load(inverse + at), h->y + (first + at) * h->y_stride, h->y_stride, queries - at, size);
}

static const float *gathered(const float *from, const Head *h, size_t stride, float *to) {
    for (size_t key = 0; key < h->keys; key++) memcpy(to + key * stride, from + key * h->key_stride, h->size * sizeof(float));
    return to;
}

bool attend(const Head *given) {
    Head h = *given;
    /* Keys and values that several blocks read are first gathered, since their rows lie far apart. */
    const size_t stride = h.queries > ACROSS && h.key_stride > compact_stride(h.size) ? compact_stride(h.size) : 0;
    const size_t padded = divide_up(h.size, LANES) * LANES;
    const size_t floats = (padded + h.keys) * ACROSS + 2 * h.keys * stride + count_distances(&h);
    float *turned = aligned_alloc(64, divide_up(floats, 16) * 64);
    if (!turned) return false;
    float *scores = turned + padded * ACROSS, *copies = scores + h.keys * ACROSS;
    const float *bias = bias_by_distance(&h, 1, copies + 2 * h.keys * stride);
    if (stride) {
        h.key = gathered(given->key, given, stride, copies);
        h.value = gathered(given->value, given, stride, copies + h.keys * stride);
        h.key_stride = stride;
    }
    for (size_t first = 0; first < h.queries; first += ACROSS) attend_block(&h, first, bias, turned, scores);
    free(turned);
    return true;
}
