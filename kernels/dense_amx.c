/* The dense product on AMX, which multiplies tiles of bytes: 16 rows by 64 channels, times 64 channels by 16 columns.
 *
 * A step multiplies two tiles of input by two of weights, into four tiles of sums. In int8 those are 32 rows and 32
 * columns. In int16 they are the low and the high bytes of 16 rows and 16 columns, and the four sums add up to the
 * exact product. The weights, the rounding and the epilogue are those of dense.c, and so are the results.
 */
#include "kernels.h"

#if AMX

#include <stdatomic.h>
#include <stdlib.h>

#include "amx.h"
#include "epilogue.h"
#include "quantize.h"

enum { PASS_STEPS = 16, BAND_TILES = 48, BAND_BYTES = 1300 << 10 };

typedef struct {
    const Product *product;
    size_t height;            /* the rows of a step */
    size_t tiles, band, strips, steps;
    char *input;              /* [groups, tiles, steps, STEP] */
    float *row_steps;         /* [groups, tiles, height] */
    atomic_bool out_of_memory;
} Work;

/* The low bytes and the high bytes of two lines of int16. Input and weights get the same order of channels. */
INLINE void split_bytes(const char *first, const char *second, char *low, char *high) {
    const Halves a = (Halves)load_ints(first), b = (Halves)load_ints(second);
    store_ints(low, (Ints)((a & 0xFF) | b << 8));
    store_ints(high, (Ints)(a >> 8 | (b & 0xFF00)));
}

static void quantize_tile(void *shared, size_t number) {
    Work *work = shared;
    const Product *p = work->product;
    const size_t group = number / work->tiles, first = number % work->tiles * work->height;
    const size_t rows = smaller(work->height, p->rows - first), bytes = work->steps * STEP;
    float *rotated = p->offsets ? aligned_alloc(LINE, work->steps * BLOCK * sizeof(float)) : NULL;
    if (p->offsets && !rotated) {
        work->out_of_memory = true;
        return;
    }
    if (rows < work->height) memset(work->input + number * bytes, 0, bytes);
    for (size_t row = 0; row < rows; row++) {
        const float *x = p->x + ((first + row) * p->groups + group) * p->channels;
        char *lines = work->input + number * bytes + row * LINE;
        work->row_steps[number * work->height + row] =
            rotated ? quantize_int8(p, x, rotated, lines, STEP) : quantize_int16(x, p->channels, lines, TILE);
        for (size_t at = 0; at < bytes && !rotated; at += STEP)
            split_bytes(lines + at, lines + at + TILE, lines + at, lines + at + TILE);
    }
    free(rotated);
}

/* Sums whose epilogue is still to do. It runs on the vector units while AMX computes the next sums. */
typedef struct {
    Wrapping sums[4][SIDE];
    size_t rows, done;
    const float *row_steps;
    Wrapping *earlier;        /* int16: each row's sums over the channels before these */
    bool first, last;         /* of the passes over the channels */
    const int32_t *offsets[2];
    size_t parameter, place, column;
} Pending;

INLINE void finish_rows(const Product *p, const bool int8, Pending *s, size_t count) {
    const size_t end = smaller(s->done + count, s->rows);
    for (size_t row = s->done; row < end; row++) {
        const size_t place = s->place + row * p->groups * p->columns;
        if (int8) {
            UNROLL for (int n = 0; n < 2; n++)
                finish(p, p->activation, (Ints)s->sums[row / SIDE * 2 + n][row % SIDE] + load_ints(s->offsets[n]),
                       s->row_steps[row], s->parameter + n * PANEL, place, s->column + n * PANEL);
            continue;
        }
        Wrapping total = s->sums[0][row] + (s->sums[1][row] << 8) + (s->sums[2][row] << 16);
        if (!s->first) total += s->earlier[row];
        if (s->last) finish(p, p->activation, (Ints)total, s->row_steps[row], s->parameter, place, s->column);
        else s->earlier[row] = total;
    }
    s->done = end;
}

INLINE void multiply_step(const bool int8, const char *input, const char *left, const char *right, size_t rows) {
    _tile_stream_loadd(4, input, LINE);
    _tile_loadd(6, left, LINE);
    if (int8) {
        _tile_dpbusd(0, 4, 6);
        _tile_loadd(7, right, LINE);
        _tile_dpbusd(1, 4, 7);
        if (rows <= SIDE) return;
        _tile_stream_loadd(5, input + TILE, LINE);
        _tile_dpbusd(2, 5, 6);
        _tile_dpbusd(3, 5, 7);
    } else { /* a low byte has no sign */
        _tile_dpbuud(0, 4, 6);
        _tile_loadd(7, right, LINE);
        _tile_dpbusd(1, 4, 7);
        _tile_stream_loadd(5, input + TILE, LINE);
        _tile_dpbsud(1, 5, 6);
        _tile_dpbssd(2, 5, 7);
    }
}

/* The weights of one pass stay in the first level of the cache, while a band of input streams past them. In int8 a
 * pass is the whole strip. In int16 it is some channels of one panel, which are first split into `bytes`. */
INLINE void multiply_band(const Work *work, const bool int8, size_t number, char *bytes, Wrapping *earlier) {
    const Product product = *work->product, *p = &product;
    const size_t all_strips = p->groups * work->strips, strip = number % all_strips, group = strip / work->strips;
    const size_t first_tile = number / all_strips * work->band, tiles = smaller(work->band, work->tiles - first_tile);
    const size_t steps = work->steps, height = int8 ? 2 * SIDE : SIDE, panel_bytes = steps * (int8 ? TILE : STEP);
    const size_t passes = int8 ? 1 : divide_up(steps, PASS_STEPS);
    const char *weights = (const char *)p->weights + strip * 2 * panel_bytes;

    /* The weights of the next pass are fetched in equal shares meanwhile. */
    const char *all_weights_end = (const char *)p->weights + all_strips * 2 * panel_bytes;
    const size_t share = divide_up(2 * SIDE, tiles);
    Pending pending;
    pending.rows = pending.done = 0;
    for (int n = 0; n < 2 && int8; n++)
        pending.offsets[n] = p->offsets + ((2 * strip + n) * (2 * steps + 1) + 2 * steps) * PANEL;

    for (size_t pass = 0; pass < (int8 ? 1 : 2 * passes); pass++) {
        const size_t panel = pass / passes, first = steps * (pass % passes) / passes;
        const size_t count = steps * (pass % passes + 1) / passes - first, rows_a_step = divide_up(height, count);
        const char *own = weights + panel * panel_bytes + first * STEP, *ahead = own + count * STEP;
        const char *ahead_end = ahead + smaller(count * STEP, (size_t)(all_weights_end - ahead));
        for (size_t step = 0; step < count * STEP && !int8; step += STEP)
            UNROLL for (size_t at = step; at < step + TILE; at += LINE)
                split_bytes(own + at, own + at + TILE, bytes + at, bytes + at + TILE);
        __asm__ volatile("" ::: "memory"); /* the compiler does not know that a tile's load reads memory */
        for (size_t tile = first_tile; tile < first_tile + tiles; tile++) {
            const size_t rows = smaller(height, p->rows - tile * height), index = group * work->tiles + tile;
            const char *input = work->input + (index * steps + first) * STEP;
            _tile_zero(0);
            _tile_zero(1);
            _tile_zero(2);
            if (int8) _tile_zero(3);
            for (size_t step = 0; step < count; step++) {
                const char *left = int8 ? own + step * TILE : bytes + step * STEP;
                multiply_step(int8, input + step * STEP, left, left + (int8 ? panel_bytes : TILE), rows);
                for (size_t n = 0; n < share && ahead < ahead_end; n++, ahead += LINE) prefetch(ahead);
                finish_rows(p, int8, &pending, rows_a_step);
            }
            _tile_stored(0, pending.sums[0], LINE);
            _tile_stored(1, pending.sums[1], LINE);
            _tile_stored(2, pending.sums[2], LINE);
            if (int8) _tile_stored(3, pending.sums[3], LINE);
            pending.rows = rows, pending.done = 0, pending.row_steps = work->row_steps + index * height;
            pending.earlier = int8 ? NULL : earlier + (tile - first_tile) * SIDE;
            pending.first = first == 0, pending.last = first + count == steps;
            pending.parameter = strip * STRIP + panel * PANEL, pending.column = strip % work->strips * STRIP + panel * PANEL;
            pending.place = (tile * height * p->groups + group) * p->columns;
        }
    }
    finish_rows(p, int8, &pending, height);
}

static void multiply_strip(void *shared, size_t number) {
    Work *work = shared;
    _tile_loadconfig(&FULL_TILES);
    if (work->product->offsets) {
        multiply_band(work, true, number, NULL, NULL);
    } else {
        _Alignas(LINE) char bytes[PASS_STEPS * STEP];
        Wrapping earlier[BAND_TILES * SIDE];
        multiply_band(work, false, number, bytes, earlier);
    }
}

bool amx_product(const Product *p, Threads *threads) {
    Work work = {.product = p,
                 .height = p->offsets ? 2 * SIDE : SIDE,
                 .strips = divide_up(p->columns, STRIP),
                 .steps = divide_up(p->channels, BLOCK)};
    work.tiles = divide_up(p->rows, work.height);
    const size_t tiles = p->groups * work.tiles, input_bytes = tiles * work.steps * STEP;
    /* A long input goes in equal bands, each of which stays in the cache. */
    work.band = divide_up(work.tiles, divide_up(work.tiles, smaller(BAND_TILES, divide_up(BAND_BYTES, work.steps * STEP))));
    work.input = aligned_alloc(LINE, input_bytes + tiles * work.height * sizeof(float));
    if (!work.input) return false;
    work.row_steps = (float *)(work.input + input_bytes);
    threads->run(threads, quantize_tile, tiles, &work);
    if (!work.out_of_memory)
        threads->run(threads, multiply_strip, divide_up(work.tiles, work.band) * p->groups * work.strips, &work);
    free(work.input);
    return !work.out_of_memory;
}

#endif
