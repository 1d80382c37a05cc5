/* The kernels, free of ONNX Runtime. README.md describes the arithmetic and the packed layouts.
 *
 * Each function returns false if it ran out of memory. A row's result depends on nothing but that row.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PANEL = 16,               /* columns of packed weights that lie together */
    STRIP = 32,               /* columns of a dense product that one task computes */
    SPARSE_STRIP = 64,        /* and of a sparse one */
    SMALL = 16383,            /* two int16 values within this can be added */
    MAX_CHANNELS = 1 << 16,
};

typedef void Task(void *work, size_t number);

/* Calls `task` for each number below `count`, on any threads, and returns when all are done. */
typedef struct Threads {
    void (*run)(struct Threads *threads, Task *task, size_t count, void *work);
} Threads;

typedef enum { NO_ACTIVATION, RELU, GELU, GELU_TANH, SILU, ACTIVATIONS } Activation;

/* y = activation(x times weights + bias) * factor + residual, for each of `groups` independent matrices. */
typedef struct {
    size_t rows, groups, channels, columns;
    const float *x;           /* [rows, groups, channels] */
    const void *weights;      /* packed, with columns padded to whole strips */
    const float *steps;       /* [groups, padded columns]: what one unit of a column's weights is worth */
    const float *bias;        /* [groups, padded columns] */
    const float *factor;      /* like y, or NULL */
    const float *residual;    /* like y, or NULL */
    float *y;                 /* [rows, groups, columns] */
    Activation activation;
    bool small;               /* int16 only: no weight is larger than SMALL */
    /* int8 only, and otherwise NULL: */
    const int32_t *offsets;   /* what the input's zero point of 128 adds to the sums, negated */
    const float *centre;      /* [padded channels] */
    const float *scale;       /* [padded channels] */
    size_t rotation;          /* channels in a block of the Hadamard rotation: a power of two, from 64 on */
} Product;

bool dense_product(const Product *product, Threads *threads);
bool amx_product(const Product *product, Threads *threads); /* a dense one, of at least one row */
bool bf16_product(const Product *product, Threads *threads); /* the same, in int16, and only roughly */
bool winograd_product(const Product *product, Threads *threads); /* the same, in int16, of one group and `small` */
bool sparse_product(const Product *product, Threads *threads);

/* Weights [groups, columns, channels] that are read from a file for each use, and so take no memory. */
typedef struct {
    int file;
    int64_t offset;
    bool bf16;                /* or else fp32 */
} Stored;

/* In fp32, with no `weights` and `steps`, and a bias that is not padded. Gives 0, or the number of the system's error. */
int streamed_product(const Product *product, Stored weights, Threads *threads);

/* One head of softmax(scale * queries times keys + bias) times values. Strides are in floats, from row to row. */
typedef struct {
    size_t queries, keys, size;
    const float *query, *key, *value;
    float *y;
    size_t query_stride, key_stride, y_stride;
    float scale;
    const float *bias;        /* [2 * reach + 1], by key minus query, or NULL. A further key is like the last. */
    size_t reach;
    size_t position;          /* of the first query, counted from the first key. It is below `keys`. */
    bool causal;              /* the bias masks all later keys, so most are not computed */
    bool local;               /* and the same for all keys at `reach` or further */
} Head;

bool attend(const Head *head);
bool attend_int16(const Head *head); /* a query's result depends on all keys and values, also those that it does not see */

/* From row to row of gathered keys: an odd count of cache lines, so that they spread over the cache's sets. */
static inline size_t compact_stride(size_t size) { return ((size + 15) / 16 | 1) * 16; }

/* A decoder-only model's step. Each chunk of tokens attends to its slots of the cache, and then causally to itself. */
typedef struct {
    size_t chunks, heads, groups, size; /* groups: of heads that share their keys and values */
    const float *x;           /* [tokens, queries, keys and values] */
    const float *cache;       /* [capacity, keys and values] */
    const int32_t *starts;    /* [chunks + 1, 2]: each chunk's first token, and its first entry of `slots` */
    const int32_t *slots;
    float *y;                 /* [tokens, heads * size] */
    float scale;
    const float *bias;        /* [heads, 2 * reach + 1] as in `Head`, which masks all later keys, or NULL */
    size_t reach;
    size_t window;            /* the keys that a query sees, its own among them, or 0 for all */
} Paged;

bool attend_paged(const Paged *paged, Threads *threads);

/* Rotary positions for the heads in the first `columns` channels of each row. The other channels are copied. */
typedef struct {
    size_t rows, channels, columns, size;
    const float *x;
    const float *angles;      /* [rows, size]: the cosines, and then the sines */
    float *y;
} Rotary;

void rotate_heads(const Rotary *rotary, Threads *threads);

/* Layer normalization, or with no `shift`, RMS normalization. */
typedef struct {
    size_t rows, channels;
    const float *x, *scale, *shift;
    float *y;
    float epsilon;
} Norm;

void normalize(const Norm *norm, Threads *threads);
