/* Attention over a cache whose slots lie anywhere, and the rotary positions that its keys carry.
 *
 * Keys are summed in their order, and a hidden one is lost in rounding. So a token's result is the same however its
 * input was cut into chunks.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels.h"
#include "simd.h"

enum { KEYS_AHEAD = 6, TASK_ROWS = 16 };
#define HIDDEN -1e9f

typedef struct {
    const Paged *paged;
    atomic_bool out_of_memory;
} Work;

INLINE void copy_head(float *to, const float *from, size_t size) {
    for (size_t at = 0; at < size; at += LANES) store(to + at, load_within(from, at, size));
}

/* One chunk's heads of one group. A group's tasks follow each other, since neighbouring chunks share their keys. */
static void attend_group(void *shared, size_t number) {
    Work *work = shared;
    const Paged *p = work->paged;
    const size_t group = number / p->chunks, size = p->size, together = p->heads / p->groups;
    const size_t width = p->heads * size, half = p->groups * size, x_stride = width + 2 * half;
    const int32_t *start = p->starts + 2 * (number % p->chunks);
    const size_t first = (size_t)start[0], tokens = (size_t)(start[2] - start[0]), cached = (size_t)(start[3] - start[1]);
    const size_t past = p->window ? smaller(cached, p->window - 1) : cached, keys = past + tokens;
    const int32_t *slots = p->slots + start[3] - past;
    const size_t stride = compact_stride(size), reach = p->window && p->window < keys ? p->window : 1;

    float *key = aligned_alloc(64, divide_up(2 * keys * stride + 2 * reach + 1, 16) * 64);
    if (!key) {
        work->out_of_memory = true;
        return;
    }
    float *value = key + keys * stride, *mask = value + keys * stride;
    for (size_t n = 0; n < keys; n++) {
        if (n + KEYS_AHEAD < past) {
            const float *ahead = p->cache + (size_t)slots[n + KEYS_AHEAD] * 2 * half + group * size;
            for (size_t at = 0; at < size; at += 16) prefetch(ahead + at), prefetch(ahead + half + at);
        }
        const float *row = n < past ? p->cache + (size_t)slots[n] * 2 * half : p->x + (first + n - past) * x_stride + width;
        copy_head(key + n * stride, row + group * size, size);
        copy_head(value + n * stride, row + half + group * size, size);
    }

    Head h = {.keys = keys, .size = size, .query = p->x + first * x_stride + group * together * size, .key = key,
              .value = value, .y = p->y + first * width + group * together * size, .key_stride = stride, .scale = p->scale};
    bool done = true;
    if (tokens == 1 && !p->bias) { /* it sees every key, so the lanes can be its heads */
        h.queries = together, h.query_stride = h.y_stride = size;
        done = attend(&h);
    } else {
        h.queries = tokens, h.query_stride = x_stride, h.y_stride = width, h.position = past;
        h.bias = mask, h.reach = reach, h.causal = true, h.local = p->window && p->window < keys;
        for (size_t n = 0; n <= 2 * reach; n++) mask[n] = n > reach || (h.local && !n) ? HIDDEN : 0;
        for (size_t head = group * together; head < (group + 1) * together && done; head++, h.query += size, h.y += size) {
            if (p->bias) h.bias = p->bias + head * (2 * p->reach + 1), h.reach = p->reach;
            done = attend(&h);
        }
    }
    if (!done) work->out_of_memory = true;
    free(key);
}

bool attend_paged(const Paged *paged, Threads *threads) {
    Work work = {.paged = paged};
    threads->run(threads, attend_group, paged->groups * paged->chunks, &work);
    return !work.out_of_memory;
}

static void rotate_rows(void *shared, size_t number) {
    const Rotary r = *(const Rotary *)shared;
    const size_t pairs = r.size / 2;
    for (size_t row = number * TASK_ROWS; row < smaller(r.rows, (number + 1) * TASK_ROWS); row++) {
        const float *x = r.x + row * r.channels, *angles = r.angles + row * r.size;
        float *y = r.y + row * r.channels;
        for (size_t head = 0; head < r.columns; head += r.size)
            for (size_t at = 0; at < pairs; at += LANES) {
                const Floats cos = load_within(angles, at, pairs), sin = load_within(angles + pairs, at, pairs);
                const Floats low = load_within(x + head, at, pairs), high = load_within(x + head + pairs, at, pairs);
                store_within(y + head, at, pairs, low * cos - high * sin);
                store_within(y + head + pairs, at, pairs, high * cos + low * sin);
            }
        memcpy(y + r.columns, x + r.columns, (r.channels - r.columns) * sizeof(float));
    }
}

void rotate_heads(const Rotary *rotary, Threads *threads) {
    threads->run(threads, rotate_rows, divide_up(rotary->rows, TASK_ROWS), (void *)rotary);
}
