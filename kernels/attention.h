/* What attention in fp32 and in int16 share. */
#pragma once

#include "activations.h"
#include "lanes.h"

typedef struct {
    size_t first, count;
} Keys;

/* Those that the queries from `first` on may see. It follows from blocks of 32, and so is the same at every vector width. */
INLINE Keys keys_in_sight(const Head *h, size_t first) {
    const size_t block = h->position + first / 32 * 32, skipped = h->local && block > h->reach ? block - h->reach : 0;
    const size_t end = h->causal ? block + 32 : h->local ? block + 32 + h->reach : h->keys;
    return (Keys){skipped, smaller(h->keys, end) - skipped};
}

INLINE size_t count_distances(const Head *h) { return h->bias ? h->queries + h->keys + ACROSS : 0; }

/* Spells the bias out, times `factor`. Gives where it is indexed by query minus key, or NULL if there is none. */
INLINE const float *bias_by_distance(const Head *h, float factor, float *to) {
    const size_t shifted = h->keys + h->reach - h->position;
    for (size_t n = 0; n < count_distances(h); n++) to[n] = factor * h->bias[n > shifted ? 0 : smaller(shifted - n, 2 * h->reach)];
    return h->bias ? to + h->keys : NULL;
}
