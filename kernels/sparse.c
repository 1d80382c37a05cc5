/* The int16 product for an input that is mostly zero, as after T5's ReLU. Each row multiplies only its own non-zero
 * channels. Weights are [strips, channels, SPARSE_STRIP], and a lane holds two columns that are PANEL apart. */
#include <math.h>
#include <stdlib.h>

#include "epilogue.h"
#include "quantize.h"

enum { TASK_ROWS = 16, BAND_ROWS = 512, VECTORS = SPARSE_STRIP / 2 / LANES, CHANNEL_BYTES = SPARSE_STRIP * 2 };

/* From this many rows on, most of a strip is needed, and is fetched whole. Fewer rows fetch their own channels ahead. */
enum { MANY_ROWS = 32, ENTRIES_AHEAD = 16 };

typedef struct {
    uint16_t channel;
    int16_t units;
} Entry;

typedef struct {
    float step;
    uint32_t count;
    Entry entries[];
} Row;

typedef struct {
    const Product *product;
    size_t first, count;      /* the rows of this band */
    size_t row_bytes;
    char *rows;
} Work;

static void list_rows(void *shared, size_t number) {
    const Work *work = shared;
    const Product *p = work->product;
    for (size_t n = number * TASK_ROWS; n < smaller(work->count, (number + 1) * TASK_ROWS); n++) {
        const float *x = p->x + (work->first + n) * p->channels;
        const float step = int16_step(x, p->channels), inverse = 1 / step;
        Row *row = (Row *)(work->rows + n * work->row_bytes);
        uint32_t count = 0;
        for (size_t block = 0; block < p->channels && !isnan(step); block += BLOCK) {
            int16_t units[BLOCK];
            uint64_t lanes = 0;
            UNROLL for (int at = 0; at < BLOCK; at += LANES) {
                Floats value = load_within(x, block + at, p->channels);
                lanes |= (uint64_t)nonzero_lanes(value) << at;
                store_int16(units + at, round_to_ints(value * inverse));
            }
            for (; lanes; lanes &= lanes - 1) {
                int lane = __builtin_ctzll(lanes);
                row->entries[count++] = (Entry){(uint16_t)(block + lane), units[lane]};
            }
        }
        row->step = step, row->count = count;
    }
}

static void multiply_strip(void *shared, size_t strip) {
    const Work *work = shared;
    const Product product = *work->product, *p = &product;
    const size_t strip_bytes = p->channels * CHANNEL_BYTES;
    const char *weights = (const char *)p->weights + strip * strip_bytes;
    const bool whole = work->count >= MANY_ROWS;
    for (size_t at = 0; whole && at < strip_bytes; at += LINE) prefetch(weights + at);
    for (size_t n = 0; n < work->count; n++) {
        const Row *row = (const Row *)(work->rows + n * work->row_bytes);
        Ints low[VECTORS] = {{0}}, high[VECTORS] = {{0}};
        for (const Entry *entry = row->entries; entry < row->entries + row->count; entry++) {
            const char *channel = weights + entry->channel * CHANNEL_BYTES;
            if (!whole && row->entries + row->count - entry > ENTRIES_AHEAD)
                UNROLL for (int at = 0; at < CHANNEL_BYTES; at += LINE)
                    __builtin_prefetch(weights + entry[ENTRIES_AHEAD].channel * CHANNEL_BYTES + at);
            Ints both = broadcast(entry);
            Ints for_low = (Ints)SIMD(srli_epi32)((Raw)both, 16), for_high = both & ~0xffff;
            UNROLL for (int v = 0; v < VECTORS; v++) {
                Ints pairs = load_ints(channel + v * sizeof pairs);
                low[v] = dot_int16(low[v], pairs, for_low);
                high[v] = dot_int16(high[v], pairs, for_high);
            }
        }
        UNROLL for (int v = 0; v < VECTORS; v++) {
            size_t column = strip * SPARSE_STRIP + v * LANES / PANEL * 2 * PANEL + v * LANES % PANEL;
            size_t place = (work->first + n) * p->columns;
            finish(p, NO_ACTIVATION, low[v], row->step, column, place, column);
            finish(p, NO_ACTIVATION, high[v], row->step, column + PANEL, place, column + PANEL);
        }
    }
}

bool sparse_product(const Product *p, Threads *threads) {
    /* An odd number of lines, so that the rows' first entries do not all fall into the same sets of the cache. */
    Work work = {.product = p, .row_bytes = (divide_up(sizeof(Row) + p->channels * sizeof(Entry), LINE) | 1) * LINE};
    work.rows = aligned_alloc(LINE, smaller(p->rows, BAND_ROWS) * work.row_bytes);
    if (!work.rows) return false;
    for (; work.first < p->rows; work.first += BAND_ROWS) {
        work.count = smaller(BAND_ROWS, p->rows - work.first);
        threads->run(threads, list_rows, divide_up(work.count, TASK_ROWS), &work);
        threads->run(threads, multiply_strip, divide_up(p->columns, SPARSE_STRIP), &work);
    }
    free(work.rows);
    return true;
}
