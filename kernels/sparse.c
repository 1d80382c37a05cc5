/* The int16 product for an input that is mostly zero, as after T5's ReLU. Each row multiplies only its own non-zero
 * channels. Weights are [strips, channels, SPARSE_STRIP], and a lane holds two columns that are PANEL apart. */
#include <math.h>
#include <stdlib.h>

#include "epilogue.h"
#include "quantize.h"

enum { TASK_ROWS = 64, BAND_TASKS = 16, VECTORS = SPARSE_STRIP / 2 / LANES, CHANNEL_BYTES = SPARSE_STRIP * 2 };
enum { PAIRS_AHEAD = 32 }; /* whose weights are fetched. A strip outgrows the cache, and about half of it is needed. */

typedef struct {
    uint16_t channels[2];
    int16_t units[2];
} Pair;

/* The non-zero channels of one task's rows, end to end. */
typedef struct {
    float steps[TASK_ROWS];
    uint32_t ends[TASK_ROWS];
    Pair pairs[];
} Rows;

typedef struct {
    const Product *product;
    size_t first, count;      /* the rows of this band */
    size_t task_bytes;
    char *tasks;
} Work;

static void list_rows(void *shared, size_t task) {
    const Work *work = shared;
    const Product *p = work->product;
    Rows *rows = (Rows *)(work->tasks + task * work->task_bytes);
    size_t count = 0;
    for (size_t row = 0; row < smaller(TASK_ROWS, work->count - task * TASK_ROWS); row++) {
        const float *x = p->x + (work->first + task * TASK_ROWS + row) * p->channels;
        const float step = int16_step(x, p->channels), inverse = 1 / step;
        for (size_t block = 0; block < p->channels && !isnan(step); block += BLOCK) {
            int16_t units[BLOCK];
            uint64_t lanes = 0;
            UNROLL for (int at = 0; at < BLOCK; at += LANES) {
                Floats value = load_within(x, block + at, p->channels);
                lanes |= (uint64_t)nonzero_lanes(value) << at;
                store_int16(units + at, round_to_ints(value * inverse));
            }
            for (; lanes; lanes &= lanes - 1, count++) {
                const int lane = __builtin_ctzll(lanes);
                rows->pairs[count / 2].channels[count % 2] = (uint16_t)(block + lane);
                rows->pairs[count / 2].units[count % 2] = units[lane];
            }
        }
        if (count % 2) rows->pairs[count / 2].channels[1] = rows->pairs[count / 2].units[1] = 0, count++;
        rows->steps[row] = step, rows->ends[row] = (uint32_t)(count / 2);
    }
    memset(rows->pairs + count / 2, 0, PAIRS_AHEAD * sizeof(Pair));
}

INLINE void fetch_pair(const char *weights, const Pair *pair) {
    UNROLL for (int n = 0; n < 2; n++)
        UNROLL for (int at = 0; at < CHANNEL_BYTES; at += LINE) __builtin_prefetch(weights + (size_t)pair->channels[n] * CHANNEL_BYTES + at);
}

INLINE void multiply_rows(const Product *p, const Rows *rows, size_t first, size_t count, size_t strip) {
    const char *weights = (const char *)p->weights + strip * p->channels * CHANNEL_BYTES;
    const Pair *pair = rows->pairs;
    for (int n = 0; n < PAIRS_AHEAD; n++) fetch_pair(weights, pair + n);
    for (size_t row = 0; row < count; row++) {
        Ints sums[VECTORS][2] = {{{0}}};
        for (const Pair *end = rows->pairs + rows->ends[row]; pair < end; pair++) {
            const char *one = weights + (size_t)pair->channels[0] * CHANNEL_BYTES, *other = weights + (size_t)pair->channels[1] * CHANNEL_BYTES;
            const Ints units = broadcast(pair->units);
            fetch_pair(weights, pair + PAIRS_AHEAD);
            UNROLL for (int v = 0; v < VECTORS; v++) {
                const Raw a = (Raw)load_ints(one + v * sizeof a), b = (Raw)load_ints(other + v * sizeof b);
                sums[v][0] = dot_int16(sums[v][0], (Ints)SIMD(unpacklo_epi16)(a, b), units);
                sums[v][1] = dot_int16(sums[v][1], (Ints)SIMD(unpackhi_epi16)(a, b), units);
            }
        }
        UNROLL for (int v = 0; v < VECTORS; v++) { /* two more rounds of interleaving put the columns back in order */
            const Raw a = SIMD(unpacklo_epi32)((Raw)sums[v][0], (Raw)sums[v][1]), b = SIMD(unpackhi_epi32)((Raw)sums[v][0], (Raw)sums[v][1]);
            const size_t column = strip * SPARSE_STRIP + v * LANES / PANEL * 2 * PANEL + v * LANES % PANEL;
            const size_t place = (first + row) * p->columns;
            finish(p, NO_ACTIVATION, (Ints)SIMD(unpacklo_epi32)(a, b), rows->steps[row], column, place, column);
            finish(p, NO_ACTIVATION, (Ints)SIMD(unpackhi_epi32)(a, b), rows->steps[row], column + PANEL, place, column + PANEL);
        }
    }
}

static void multiply_strip(void *shared, size_t strip) {
    const Work *work = shared;
    const Product product = *work->product;
    for (size_t row = 0; row < work->count; row += TASK_ROWS)
        multiply_rows(&product, (const Rows *)(work->tasks + row / TASK_ROWS * work->task_bytes), work->first + row,
                      smaller(TASK_ROWS, work->count - row), strip);
}

bool sparse_product(const Product *p, Threads *threads) {
    const size_t pairs = smaller(TASK_ROWS, p->rows) * divide_up(p->channels, 2) + PAIRS_AHEAD;
    Work work = {.product = p, .task_bytes = divide_up(sizeof(Rows) + pairs * sizeof(Pair), LINE) * LINE};
    work.tasks = aligned_alloc(LINE, smaller(divide_up(p->rows, TASK_ROWS), BAND_TASKS) * work.task_bytes);
    if (!work.tasks) return false;
    for (; work.first < p->rows; work.first += BAND_TASKS * TASK_ROWS) {
        work.count = smaller(BAND_TASKS * TASK_ROWS, p->rows - work.first);
        threads->run(threads, list_rows, divide_up(work.count, TASK_ROWS), &work);
        threads->run(threads, multiply_strip, divide_up(p->columns, SPARSE_STRIP), &work);
    }
    free(work.tasks);
    return true;
}
