/* The int16 product, roughly: on AMX in bf16, which takes half of the tile products that int16 does.
 *
 * It reads the same packed weights, whose layout is also that of a tile in bf16, and rounds them as it goes. A step
 * multiplies 32 rows by 32 channels by 32 columns. This has run only under emulation.
 */
#include "kernels.h"

#if BF16

#include <stdlib.h>

#include "amx.h"
#include "epilogue.h"
#include "quantize.h"

enum { HEIGHT = 2 * SIDE, STEP_CHANNELS = LINE / 2, PASS_STEPS = 16, BAND_TILES = 12 };

typedef struct {
    const Product *product;
    size_t tiles, band, strips, steps;
    char *input;              /* [groups, tiles, steps, HEIGHT, LINE] */
    float *row_steps;         /* [groups, tiles, HEIGHT] */
} Work;

/* To the nearest bf16, in the upper half of each lane. */
INLINE Wrapping rounded(Floats x) { return ((Wrapping)x + 0x8000) & 0xFFFF0000; }

static void round_tile(void *shared, size_t number) {
    const Work *work = shared;
    const Product *p = work->product;
    const size_t group = number / work->tiles, first = number % work->tiles * HEIGHT, rows = smaller(HEIGHT, p->rows - first);
    char *input = work->input + number * work->steps * STEP;
    if (rows < HEIGHT) memset(input, 0, work->steps * STEP);
    for (size_t row = 0; row < rows; row++) {
        const float *x = p->x + ((first + row) * p->groups + group) * p->channels;
        /* The weights will be 2^16 times too large. A row that is not finite keeps its step of NaN. */
        work->row_steps[number * HEIGHT + row] = 0x1p-16f + 0 * int16_step(x, p->channels);
        for (size_t at = 0; at < work->steps * STEP_CHANNELS; at += LANES)
            store_int16(input + at / STEP_CHANNELS * STEP + row * LINE + at % STEP_CHANNELS * 2,
                        (Ints)rounded(load_within(x, at, p->channels)) >> 16);
    }
}

static void round_weights(const char *strip, size_t panel_bytes, size_t steps, char *to) {
    for (size_t step = 0; step < steps; step++)
        for (size_t panel = 0; panel < 2; panel++)
            UNROLL for (size_t at = 0; at < TILE; at += LINE, to += LINE) {
                const Wrapping pairs = (Wrapping)load_ints(strip + panel * panel_bytes + step * TILE + at);
                const Wrapping low = rounded(to_floats((Ints)(pairs << 16))), high = rounded(to_floats((Ints)(pairs & 0xFFFF0000)));
                store_ints(to, (Ints)(low >> 16 | high));
            }
}

typedef Floats Sums[4][SIDE]; /* by tile of rows, and then by panel */

INLINE void add_steps(const char *input, const char *weights, size_t steps, bool first, Sums sums) {
#define EACH_TILE(instruction) instruction(0); instruction(1); instruction(2); instruction(3)
#define LOAD(tile) _tile_loadd(tile, sums[tile], LINE)
#define STORE(tile) _tile_stored(tile, sums[tile], LINE)
    __asm__ volatile("" ::: "memory"); /* the compiler does not know that a tile's load reads memory */
    if (first) {
        EACH_TILE(_tile_zero);
    } else {
        EACH_TILE(LOAD);
    }
    for (; steps; steps--, input += STEP, weights += STEP) {
        _tile_stream_loadd(4, input, LINE);
        _tile_loadd(6, weights, LINE);
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(7, weights + TILE, LINE);
        _tile_dpbf16ps(1, 4, 7);
        _tile_stream_loadd(5, input + TILE, LINE);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    EACH_TILE(STORE);
}

/* The weights of one pass stay in the first level of the cache, while a band of input streams past them. */
static void multiply_strip(void *shared, size_t number) {
    const Work *work = shared;
    const Product product = *work->product, *p = &product;
    const size_t all_strips = p->groups * work->strips, strip = number % all_strips, group = strip / work->strips;
    const size_t first_tile = number / all_strips * work->band, tiles = smaller(work->band, work->tiles - first_tile);
    const size_t panel_bytes = work->steps * TILE;
    const char *packed = (const char *)p->weights + strip * 2 * panel_bytes;
    const char *ahead = packed + 2 * panel_bytes, *ahead_end = ahead + (strip + 1 < all_strips ? 2 * panel_bytes : 0);
    _Alignas(LINE) char weights[PASS_STEPS * STEP];
    Sums sums[BAND_TILES];
    _tile_loadconfig(&FULL_TILES);
    for (size_t step = 0; step < work->steps; step += PASS_STEPS) {
        const size_t steps = smaller(PASS_STEPS, work->steps - step);
        round_weights(packed + step * TILE, panel_bytes, steps, weights);
        for (size_t tile = 0; tile < tiles; tile++) {
            const size_t index = group * work->tiles + first_tile + tile, first = (first_tile + tile) * HEIGHT;
            for (size_t n = 0; n < divide_up(steps * HEIGHT, tiles) && ahead < ahead_end; n++, ahead += LINE) prefetch(ahead);
            add_steps(work->input + (index * work->steps + step) * STEP, weights, steps, !step, sums[tile]);
            for (size_t row = 0; step + steps == work->steps && row < smaller(HEIGHT, p->rows - first); row++)
                UNROLL for (size_t panel = 0; panel < 2; panel++) {
                    const size_t parameter = strip * STRIP + panel * PANEL;
                    const Floats sum = sums[tile][row / SIDE * 2 + panel][row % SIDE] * work->row_steps[index * HEIGHT + row];
                    store_output(p, p->activation, multiply_add(sum, load(p->steps + parameter), load(p->bias + parameter)),
                                 ((first + row) * p->groups + group) * p->columns, strip % work->strips * STRIP + panel * PANEL);
                }
        }
    }
}

bool bf16_product(const Product *p, Threads *threads) {
    Work work = {.product = p,
                 .tiles = divide_up(p->rows, HEIGHT),
                 .strips = divide_up(p->columns, STRIP),
                 .steps = divide_up(p->channels, BLOCK) * (BLOCK / STEP_CHANNELS)};
    const size_t tiles = p->groups * work.tiles, input_bytes = tiles * work.steps * STEP;
    work.band = divide_up(work.tiles, divide_up(work.tiles, BAND_TILES));
    work.input = aligned_alloc(LINE, input_bytes + tiles * HEIGHT * sizeof(float));
    if (!work.input) return false;
    work.row_steps = (float *)(work.input + input_bytes);
    threads->run(threads, round_tile, tiles, &work);
    threads->run(threads, multiply_strip, divide_up(work.tiles, work.band) * p->groups * work.strips, &work);
    free(work.input);
    return true;
}

#endif
