/* The operators of the domain `qaeval`. Each checks its tensors' shapes, and hands them to a kernel. */
#include <errno.h>
#include <stdatomic.h>

#include "runtime.h"
#include "simd.h"

static const char MISFIT[] = "its inputs and attributes do not fit together";
static const char NO_MEMORY[] = "Failed to allocate memory";

static size_t last_axis(const Tensor *tensor) { return (size_t)tensor->shape[tensor->rank - 1]; }
static size_t round_up(size_t count, size_t size) { return divide_up(count, size) * size; }
static bool absent_or_sized(const Tensor *tensor, size_t count) { return !tensor->data || tensor->count == count; }

enum { X, WEIGHTS, STEPS, BIAS, FACTOR, RESIDUAL, OFFSETS, CENTRE, SCALE };
typedef enum { INT16, INT8, SPARSE } Form;

static const char *multiply(Call *call, Form form) {
    const Tensor *in = call->inputs;
    const Attributes *a = &call->attributes;
    const size_t width = last_axis(&in[X]), groups = form == INT16 && a->groups > 1 ? (size_t)a->groups : 1;
    if (!width || width % groups || a->columns < 1 || a->activation < 0 || a->activation >= ACTIVATIONS) return MISFIT;
    Product p = {.rows = in[X].count / width, .groups = groups, .channels = width / groups, .columns = (size_t)a->columns,
                 .x = in[X].data, .weights = in[WEIGHTS].data, .steps = in[STEPS].data, .bias = in[BIAS].data,
                 .factor = in[FACTOR].data, .residual = in[RESIDUAL].data, .activation = (Activation)a->activation,
                 .offsets = in[OFFSETS].data, .centre = in[CENTRE].data, .scale = in[SCALE].data,
                 .rotation = (size_t)a->rotation, .small = form == INT16 && a->small};
    const size_t columns = groups * round_up(p.columns, form == SPARSE ? SPARSE_STRIP : STRIP);
    const size_t channels = form == SPARSE ? p.channels : round_up(p.channels, BLOCK), outputs = p.rows * groups * p.columns;
    if (channels > MAX_CHANNELS || in[WEIGHTS].count != channels * columns || in[STEPS].count != columns ||
        in[BIAS].count != columns || !absent_or_sized(&in[FACTOR], outputs) || !absent_or_sized(&in[RESIDUAL], outputs) ||
        (form == SPARSE && p.activation))
        return MISFIT;
    if (form == INT8 && (in[OFFSETS].count != (channels / 32 + 1) * columns || in[CENTRE].count != channels ||
                         in[SCALE].count != channels || p.rotation < BLOCK || p.rotation & (p.rotation - 1) ||
                         channels % p.rotation))
        return MISFIT;
    if (!(p.y = make_output(call, groups * p.columns))) return NULL;
    return (form == SPARSE ? sparse_product : dense_product)(&p, &call->threads) ? NULL : NO_MEMORY;
}

static const char *int16_linear(Call *call) { return multiply(call, INT16); }
static const char *int8_linear(Call *call) { return multiply(call, INT8); }
static const char *sparse_linear(Call *call) { return multiply(call, SPARSE); }

/* In place of the weights it takes the descriptor of their file, in which they start at `offset`. It has no steps. */
static const char *streamed_linear(Call *call) {
    const Tensor *in = call->inputs, *file = &in[1], *bias = &in[2], *factor = &in[3], *residual = &in[4];
    const Attributes *a = &call->attributes;
    const size_t width = last_axis(&in[X]), groups = a->groups > 1 ? (size_t)a->groups : 1;
    if (!width || width % groups || a->columns < 1 || a->activation < 0 || a->activation >= ACTIVATIONS) return MISFIT;
    Product p = {.rows = in[X].count / width, .groups = groups, .channels = width / groups, .columns = (size_t)a->columns,
                 .x = in[X].data, .bias = bias->data, .factor = factor->data, .residual = residual->data,
                 .activation = (Activation)a->activation};
    const size_t outputs = p.rows * groups * p.columns;
    if (file->count != 1 || !absent_or_sized(bias, groups * p.columns) || !absent_or_sized(factor, outputs) ||
        !absent_or_sized(residual, outputs))
        return MISFIT;
    if (!(p.y = make_output(call, groups * p.columns))) return NULL;
    const int error = streamed_product(&p, (Stored){*(const int32_t *)file->data, a->offset, a->bf16}, &call->threads);
    return !error ? NULL : error == ENOMEM ? NO_MEMORY : "its weights cannot be read";
}

typedef struct {
    Head first;
    size_t count;
    bool int16;
    const float *mask;
    const int32_t *starts, *sources;
    atomic_bool out_of_memory;
} Heads;

static void attend_head(void *shared, size_t number) {
    Heads *heads = shared;
    Head h = heads->first;
    h.query += number * h.size, h.key += number * h.size, h.value += number * h.size, h.y += number * h.size;
    if (h.bias) h.bias += number * (2 * h.reach + 1);
    if (!(heads->int16 ? attend_int16 : attend)(&h)) heads->out_of_memory = true;
}

/* One input's attention. The queries are the first `columns` channels of the first tensor [1, queries, any]. The keys
 * and values are the last channels of the second [1, keys, any]. The bias is [heads, 2 * reach + 1]. */
static const char *attention(Call *call) {
    const Tensor *query = &call->inputs[0], *memory = &call->inputs[1], *bias = &call->inputs[2];
    const Attributes *a = &call->attributes;
    const size_t width = (size_t)a->columns, count = (size_t)a->heads;
    if (a->heads < 1 || a->columns < 1 || width % count || query->rank != 3 || memory->rank != 3 || query->shape[0] != 1 ||
        memory->shape[0] != 1 || last_axis(query) < width || last_axis(memory) < 2 * width ||
        (query->count && !memory->count) || ((a->causal || a->local) && !bias->data) ||
        (a->local && query->shape[1] > memory->shape[1]) ||
        (bias->data && (last_axis(bias) % 2 == 0 || bias->count != count * last_axis(bias))))
        return MISFIT;
    float *y = make_output(call, width);
    if (!y) return NULL;
    const float *values = (const float *)memory->data + last_axis(memory) - width;
    Heads heads = {.first = {.queries = (size_t)query->shape[1], .keys = (size_t)memory->shape[1], .size = width / count,
                             .query = query->data, .key = values - width, .value = values, .y = y,
                             .query_stride = last_axis(query), .key_stride = last_axis(memory), .y_stride = width,
                             .scale = a->scale, .bias = bias->data, .reach = bias->data ? last_axis(bias) / 2 : 0,
                             .causal = a->causal, .local = a->local},
                   .int16 = a->int16};
    call->threads.run(&call->threads, attend_head, count, &heads);
    return heads.out_of_memory ? NO_MEMORY : NULL;
}

static void attend_cached_head(void *shared, size_t number) {
    Heads *heads = shared;
    Head h = heads->first;
    h.query += number * h.size, h.y += number * h.size;
    h.key += number * h.keys * h.size, h.value += number * h.keys * h.size;
    if (h.bias) h.bias += number % heads->count * (2 * h.reach + 1);
    if (!attend(&h)) heads->out_of_memory = true;
}

/* A decoder step's queries [rows, 1, heads * size] attend over the cached keys and values [rows, heads, steps, size],
 * whose last step is their own. The bias is [heads, 2 * reach + 1]. */
static const char *cache_attention(Call *call) {
    const Tensor *query = &call->inputs[0], *keys = &call->inputs[1], *values = &call->inputs[2], *bias = &call->inputs[3];
    if (query->rank != 3 || keys->rank != 4 || values->rank != 4 || memcmp(keys->shape, values->shape, 4 * sizeof(int64_t)))
        return MISFIT;
    const size_t rows = (size_t)keys->shape[0], count = (size_t)keys->shape[1], steps = (size_t)keys->shape[2];
    const size_t size = last_axis(keys);
    if (!steps || query->count != rows * count * size || last_axis(query) != count * size ||
        (bias->data && (last_axis(bias) % 2 == 0 || bias->count != count * last_axis(bias))))
        return MISFIT;
    float *y = make_output(call, count * size);
    if (!y) return NULL;
    Heads heads = {.first = {.queries = 1, .keys = steps, .size = size, .query = query->data, .key = keys->data,
                             .value = values->data, .y = y, .key_stride = size, .scale = call->attributes.scale,
                             .bias = bias->data, .reach = bias->data ? last_axis(bias) / 2 : 0, .position = steps - 1},
                   .count = count};
    call->threads.run(&call->threads, attend_cached_head, rows * count, &heads);
    return heads.out_of_memory ? NO_MEMORY : NULL;
}

static void attend_row(void *shared, size_t row) {
    Heads *rows = shared;
    Head h = rows->first;
    const size_t width = h.keys;
    h.query += row * h.queries * h.size, h.y += row * h.queries * h.size;
    h.key = h.value = h.key + row * width * h.size;
    while (h.keys > 1 && rows->mask[row * width + h.keys - 1] != 0) h.keys--;
    if (!attend(&h)) rows->out_of_memory = true;
}

/* Each row's queries [rows, heads, hidden] attend over that row's states [rows, width, hidden], which are both keys
 * and values. The mask [rows, 1, width] is 0 up to the row's length. */
static const char *state_attention(Call *call) {
    const Tensor *query = &call->inputs[0], *states = &call->inputs[1], *mask = &call->inputs[2];
    const size_t size = last_axis(query);
    if (query->rank != 3 || states->rank != 3 || states->shape[0] != query->shape[0] || last_axis(states) != size ||
        states->shape[1] < 1 || mask->count * size != states->count)
        return MISFIT;
    float *y = make_output(call, size);
    if (!y) return NULL;
    Heads rows = {.first = {.queries = (size_t)query->shape[1], .keys = (size_t)states->shape[1], .size = size,
                            .query = query->data, .key = states->data, .y = y, .query_stride = size, .key_stride = size,
                            .y_stride = size, .scale = call->attributes.scale},
                  .mask = mask->data};
    call->threads.run(&call->threads, attend_row, (size_t)query->shape[0], &rows);
    return rows.out_of_memory ? NO_MEMORY : NULL;
}

static void attend_source(void *shared, size_t chunk) {
    Heads *chunks = shared;
    Head h = chunks->first;
    const size_t first = (size_t)chunks->starts[2 * chunk] * chunks->count;
    h.queries = (size_t)chunks->starts[2 * chunk + 2] * chunks->count - first, h.keys = (size_t)chunks->sources[2 * chunk + 1];
    h.query += first * h.size, h.y += first * h.size;
    h.key = h.value = h.key + (size_t)chunks->sources[2 * chunk] * h.size;
    if (!attend(&h)) chunks->out_of_memory = true;
}

/* Whether `starts` is as in `Paged`, for that many tokens. */
static bool cuts_into_chunks(const Tensor *starts, size_t tokens) {
    const int32_t *start = starts->data;
    if (starts->count < 2 || starts->count % 2 || start[0] || start[1] || (size_t)start[starts->count - 2] != tokens) return false;
    for (size_t at = 2; at < starts->count; at += 2)
        if (start[at] <= start[at - 2] || start[at + 1] < start[at - 1]) return false;
    return true;
}

/* The queries [1, tokens, heads * hidden] of each chunk attend over its input's states, which are both keys and
 * values. Those are some of [any, hidden]: `sources` [chunks, 2] gives the first and their count. */
static const char *source_attention(Call *call) {
    const Tensor *query = &call->inputs[0], *states = &call->inputs[1], *starts = &call->inputs[2], *sources = &call->inputs[3];
    const size_t size = last_axis(states), width = last_axis(query);
    if (!size || !width || width % size || !cuts_into_chunks(starts, query->count / width) || sources->count != starts->count - 2)
        return MISFIT;
    const int32_t *source = sources->data;
    for (size_t at = 0; at < sources->count; at += 2)
        if (source[at] < 0 || source[at + 1] < 1 || (size_t)source[at] + (size_t)source[at + 1] > states->count / size) return MISFIT;
    float *y = make_output(call, width);
    if (!y) return NULL;
    Heads chunks = {.first = {.size = size, .query = query->data, .key = states->data, .y = y, .query_stride = size,
                              .key_stride = size, .y_stride = size, .scale = call->attributes.scale},
                    .count = width / size, .starts = starts->data, .sources = source};
    call->threads.run(&call->threads, attend_source, sources->count / 2, &chunks);
    return chunks.out_of_memory ? NO_MEMORY : NULL;
}

/* The inputs are those of `Paged`: x [1, tokens, channels], the cache, the starts, the slots and the bias. */
static const char *paged_attention(Call *call) {
    const Tensor *x = &call->inputs[0], *cache = &call->inputs[1], *starts = &call->inputs[2], *slots = &call->inputs[3];
    const Tensor *bias = &call->inputs[4];
    const Attributes *a = &call->attributes;
    if (a->heads < 1 || a->groups < 1 || a->heads % a->groups || a->window < 0 ||
        (bias->data && (a->window || last_axis(bias) % 2 == 0 || bias->count != (size_t)a->heads * last_axis(bias))))
        return MISFIT;
    const size_t all_heads = (size_t)(a->heads + 2 * a->groups), size = last_axis(x) / all_heads;
    if (!size || last_axis(x) % all_heads || last_axis(cache) != 2 * (size_t)a->groups * size) return MISFIT;
    Paged p = {.chunks = starts->count / 2 - 1, .heads = (size_t)a->heads, .groups = (size_t)a->groups, .size = size,
               .x = x->data, .cache = cache->data, .starts = starts->data, .slots = slots->data, .scale = a->scale,
               .bias = bias->data, .reach = bias->data ? last_axis(bias) / 2 : 0, .window = (size_t)a->window};
    if (!cuts_into_chunks(starts, x->count / last_axis(x)) || (size_t)p.starts[2 * p.chunks + 1] != slots->count) return MISFIT;
    for (size_t n = 0, capacity = cache->count / last_axis(cache); n < slots->count; n++)
        if ((size_t)p.slots[n] >= capacity) return MISFIT;
    if (!(p.y = make_output(call, p.heads * size))) return NULL;
    return attend_paged(&p, &call->threads) ? NULL : NO_MEMORY;
}

static const char *rotary(Call *call) {
    const Tensor *x = &call->inputs[0], *angles = &call->inputs[1];
    const size_t channels = last_axis(x), size = last_axis(angles), columns = (size_t)call->attributes.columns;
    if (!channels || !size || size % 2 || columns > channels || columns % size || angles->count != x->count / channels * size)
        return MISFIT;
    Rotary r = {x->count / channels, channels, columns, size, x->data, angles->data, make_output(call, channels)};
    if (r.y) rotate_heads(&r, &call->threads);
    return NULL;
}

static const char *norm(Call *call) {
    const Tensor *x = &call->inputs[0], *scale = &call->inputs[1], *shift = &call->inputs[2];
    const size_t channels = last_axis(x);
    if (!channels || scale->count != channels || !absent_or_sized(shift, channels)) return MISFIT;
    Norm n = {x->count / channels, channels, x->data, scale->data, shift->data, make_output(call, channels),
              call->attributes.epsilon};
    if (n.y) normalize(&n, &call->threads);
    return NULL;
}

const Operator OPERATORS[OPERATOR_COUNT] = {
    {"Int16Linear", "FSFFff", int16_linear},
    {"Int8Linear", "FBFFffIFF", int8_linear},
    {"SparseLinear", "FSFFff", sparse_linear},
    {"StreamedLinear", "FIfff", streamed_linear},
    {"Attention", "FFf", attention},
    {"CacheAttention", "FFFf", cache_attention},
    {"StateAttention", "FFF", state_attention},
    {"SourceAttention", "FFII", source_attention},
    {"PagedAttention", "FFIIf", paged_attention},
    {"Rotary", "FF", rotary},
    {"Norm", "FFf", norm},
};
