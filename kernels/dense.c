/* The dense product in int16 or int8. All rows are quantized first. Then each strip of weights is read from memory
 * once, and meets every tile of rows while it is in the cache. */
#include <stdatomic.h>
#include <stdlib.h>

#include "epilogue.h"
#include "tiles.h"

enum { BAND_TILES = 516 / TILE_ROWS }; /* a long input goes in bands, each of which stays in the cache */
enum { AMX_ROWS = 6 };                 /* fewer rows wait for memory, and gain nothing from AMX */
enum { WINOGRAD_ROWS = 48 };           /* and fewer do not make up for its row of zeros */

typedef struct {
    const Product *product;
    size_t tiles, strips, lines;
    char *input;              /* [groups, tiles, lines, TILE_ROWS, LINE] */
    float *row_steps;         /* [groups, tiles, TILE_ROWS] */
    atomic_bool out_of_memory;
} Work;

static void quantize_tile(void *shared, size_t number) {
    Work *work = shared;
    const Product *p = work->product;
    const size_t group = number / work->tiles, first = number % work->tiles * TILE_ROWS, stride = TILE_ROWS * LINE;
    float *rotated = p->offsets ? aligned_alloc(LINE, work->lines * LINE * sizeof(float)) : NULL;
    if (p->offsets && !rotated) {
        work->out_of_memory = true;
        return;
    }
    for (size_t row = 0; row < smaller(TILE_ROWS, p->rows - first); row++) {
        const float *x = p->x + ((first + row) * p->groups + group) * p->channels;
        char *lines = work->input + number * work->lines * stride + row * LINE;
        work->row_steps[number * TILE_ROWS + row] =
            rotated ? quantize_int8(p, x, rotated, lines, stride) : quantize_int16(x, p->channels, lines, stride);
    }
    free(rotated);
}

static void multiply_strip(void *shared, size_t number) {
    const Work *work = shared;
    const Product product = *work->product, *p = &product;
    const size_t all_strips = p->groups * work->strips, strip = number % all_strips, group = strip / work->strips;
    const size_t first_tile = number / all_strips * BAND_TILES, tiles = smaller(BAND_TILES, work->tiles - first_tile);
    const size_t panel_bytes = work->lines * LINE_STEPS * LINE, panel_offsets = (2 * work->lines + 1) * PANEL;
    const size_t row_stride = p->groups * p->columns, calls = tiles * (STRIP / TILE_COLUMNS);
    const char *weights = (const char *)p->weights + strip * 2 * panel_bytes;

    /* The next strip is fetched in equal shares while this one is multiplied. */
    const size_t share = divide_up(2 * LINE_STEPS, calls);
    size_t unfetched = strip + 1 < all_strips ? 2 * LINE_STEPS : 0;
    Tile t = {.second = VECTOR_BITS == 512 ? panel_bytes : LINE / 2,
              .second_offsets = VECTOR_BITS == 512 ? panel_offsets : LANES,
              .lines = work->lines,
              .ahead = weights + 2 * panel_bytes};

    for (size_t tile = first_tile; tile < first_tile + tiles; tile++) {
        const size_t rows = smaller(TILE_ROWS, p->rows - tile * TILE_ROWS), index = group * work->tiles + tile;
        const size_t place = tile * TILE_ROWS * row_stride + group * p->columns;
        t.input = work->input + index * work->lines * TILE_ROWS * LINE;
        for (size_t at = 0; at < STRIP; at += TILE_COLUMNS) {
            const size_t column = strip % work->strips * STRIP + at;
            fetch_outputs(p, place, rows, column, TILE_COLUMNS);
            t.weights = weights + at / PANEL * panel_bytes;
            t.offsets = p->offsets ? p->offsets + (2 * strip + at / PANEL) * panel_offsets : NULL;
            t.ahead_lines = smaller(share, unfetched);
            Sums sums;
            sum_tile(rows, &t, sums);
            t.ahead += t.ahead_lines * work->lines * LINE;
            unfetched -= t.ahead_lines;
            finish_tile(p, sums, rows, work->row_steps + index * TILE_ROWS, strip * STRIP + at, place, column);
        }
    }
}

bool dense_product(const Product *p, Threads *threads) {
#if BF16
    if (!p->offsets) return bf16_product(p, threads);
#endif
#if AMX
    if (p->rows >= AMX_ROWS) return amx_product(p, threads);
#elif WINOGRAD
    if (p->small && p->groups == 1 && p->rows >= WINOGRAD_ROWS) return winograd_product(p, threads);
#endif
    Work work = {.product = p,
                 .tiles = divide_up(p->rows, TILE_ROWS),
                 .strips = divide_up(p->columns, STRIP),
                 .lines = divide_up(p->channels, BLOCK) * (p->offsets ? 1 : 2)};
    const size_t tiles = p->groups * work.tiles, input_bytes = tiles * work.lines * TILE_ROWS * LINE;
    work.input = aligned_alloc(LINE, input_bytes + tiles * LINE);
    if (!work.input) return false;
    work.row_steps = (float *)(work.input + input_bytes);
    threads->run(threads, quantize_tile, tiles, &work);
    if (!work.out_of_memory)
        threads->run(threads, multiply_strip, divide_up(work.tiles, BAND_TILES) * p->groups * work.strips, &work);
    free(work.input);
    return !work.out_of_memory;
}
