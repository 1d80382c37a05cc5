/* The int16 product of many rows on AVX2 and Zen 5, with fewer multiplications. Its sums are exactly those of dense.c.
 *
 * Winograd's inner product (1968) trades every second multiplication for an addition, which more of a core's ports
 * can do: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The sums of a0 a1 are taken once for each row, and a
 * row of zeros before the first gives those of b0 b1.
 *
 * Zen 5 has four ports for vectors, of which two multiply. So that all are busy, a third of a tile's rows are
 * multiplied plainly. Intel's cores have only two ports for AVX-512, and would lose by the additions.
 *
 * Both values in a factor must be within SMALL. The weights are packed so. The few channels of a row that are larger
 * are clipped, and their excess is multiplied afterwards.
 *
 * Strassen's scheme on top of this gains nothing: adding up the weights, and an input that outgrows the cache, cost
 * the eighth that it saves. Nor does prefetching from the second level of the cache.
 */
#include "kernels.h"

#if WINOGRAD

#include <stdlib.h>

#include "epilogue.h"
#include "quantize.h"

enum { TILE_ROWS = VNNI ? 12 : 4, PLAIN_ROWS = VNNI ? 4 : 0, PAIRED_ROWS = TILE_ROWS - PLAIN_ROWS }; /* the paired come first */
enum { TILE = TILE_ROWS * LINE, TILE_COLUMNS = 2 * LANES, BAND_TILES = VNNI ? 48 : 80, LINE_STEPS = LINE / 4 };
enum { MOST_EXCESSES = 7 }; /* a row's Euclidean length has room for no more */

typedef struct {
    uint32_t term, count;
    struct {
        uint32_t step;        /* two channels, and so one line of a panel */
        int32_t units;
    } excesses[MOST_EXCESSES];
} Row;

typedef struct {
    const Product *product;
    size_t tiles, band, strips, lines;
    char *input;              /* [tiles, lines, TILE_ROWS, LINE], from the row of zeros on */
    Row *rows;                /* [tiles, TILE_ROWS] */
    float *row_steps;         /* the same */
} Work;

/* Clips a quantized row, and sums its a0 a1. */
static void prepare_row(char *units, size_t lines, Row *row) {
    Ints twice = {0};
    for (size_t line = 0; line < lines; line++, units += TILE)
        UNROLL for (int step = 0; step < LINE_STEPS; step += LANES) {
            const Raw given = (Raw)load_ints(units + step * 4);
            const Raw kept = SIMD(max_epi16)(SIMD(min_epi16)(given, SIMD(set1_epi16)(SMALL)), SIMD(set1_epi16)(-SMALL));
            const Ints excess = (Ints)((Halves)given - (Halves)kept);
            unsigned lanes = nonzero_lanes((Floats)(excess != 0));
            if (lanes) store_ints(units + step * 4, (Ints)kept);
            for (; lanes && row->count < MOST_EXCESSES; lanes &= lanes - 1) { /* only a row of NaN has more */
                const int lane = __builtin_ctz(lanes);
                row->excesses[row->count].step = (uint32_t)(line * LINE_STEPS + step + lane);
                row->excesses[row->count++].units = excess[lane];
            }
            twice = dot_int16(twice, (Ints)kept, (Ints)swap_lanes((Floats)kept, 1));
        }
    for (int lane = 0; lane < LANES; lane += 2) row->term += (uint32_t)twice[lane];
}

static void quantize_tile(void *shared, size_t tile) {
    const Work *work = shared;
    const Product *p = work->product;
    char *input = work->input + tile * work->lines * TILE;
    if (!tile) memset(input, 0, work->lines * TILE);
    for (size_t row = tile * TILE_ROWS; row < (tile + 1) * TILE_ROWS; row++, input += LINE) {
        work->rows[row].term = work->rows[row].count = 0;
        if (!row || row > p->rows) continue;
        work->row_steps[row] = quantize_int16(p->x + (row - 1) * p->channels, p->channels, input, TILE);
        if (row % TILE_ROWS < PAIRED_ROWS) prepare_row(input, work->lines, &work->rows[row]);
    }
}

/* The weights are two lines: b0 and b1. In C this gets extra moves, and a slower order of instructions. */
INLINE void add_step(Ints sums[2], Halves a0, Halves a1, const char *weights, const Halves b[4]) {
#if VNNI && defined(__AVX512VNNI__)
    (void)weights;
    Halves first, second;
    __asm__("vpaddw %8, %2, %4; vpaddw %6, %3, %5; vpaddw %9, %2, %2; vpaddw %7, %3, %3; vpdpwssd %5, %4, %0; vpdpwssd %3, %2, %1"
            : "+v"(sums[0]), "+v"(sums[1]), "+&v"(a0), "+&v"(a1), "=&v"(first), "=&v"(second)
            : "v"(b[0]), "v"(b[1]), "v"(b[2]), "v"(b[3]));
#elif !VNNI && defined(__AVX2__)
    Halves first, second;
    __asm__("vpaddw %8, %2, %4; vpaddw %6, %3, %5; vpaddw %9, %2, %2; vpaddw %7, %3, %3;"
            "vpmaddwd %5, %4, %4; vpmaddwd %3, %2, %2; vpaddd %4, %0, %0; vpaddd %2, %1, %1"
            : "+x"(sums[0]), "+x"(sums[1]), "+&x"(a0), "+&x"(a1), "=&x"(first), "=&x"(second)
            : "m"(*(const __m256i_u *)weights), "x"(b[1]), "x"(b[2]), "x"(b[3]));
#else
    (void)weights;
    for (int n = 0; n < 2; n++) sums[n] = dot_int16(sums[n], (Ints)(a0 + b[2 + n]), (Ints)(a1 + b[n]));
#endif
}

#if VNNI
INLINE void add_plain_step(Ints sums[2], const char *a, const Halves b[2]) {
    const Ints x = broadcast(a);
#ifdef __AVX512VNNI__
    __asm__("vpdpwssd %3, %2, %0; vpdpwssd %4, %2, %1" : "+&v"(sums[0]), "+v"(sums[1]) : "v"(x), "v"(b[0]), "v"(b[1]));
#else
    for (int n = 0; n < 2; n++) sums[n] = dot_int16(sums[n], x, (Ints)b[n]);
#endif
}
#endif

/* The next strip, which is fetched meanwhile: `share` of its lines for each line of input. */
typedef struct {
    const char *from, *end;
    size_t share;
} Ahead;

/* Bytes from a tile's first vector of weights to its second, for panels of that size. */
INLINE size_t second_vector(size_t bytes) { return VECTOR_BITS == 512 ? bytes : LINE / 2; }

INLINE void sum_rows(const int rows, const char *input, const char *panel, size_t bytes, Ahead *ahead, Ints out[][2]) {
    Ints sums[TILE_ROWS][2] = {{{0}}};
    for (const char *weights = panel; weights < panel + bytes; input += TILE) {
        for (size_t n = 0; n < ahead->share && ahead->from < ahead->end; n++, ahead->from += LINE) prefetch(ahead->from);
#if !VNNI
        UNROLL
#endif
        for (int step = 0; step < LINE_STEPS; step += 2, weights += 2 * LINE) {
            Halves b[4];
            UNROLL for (int n = 0; n < 4; n++) b[n] = (Halves)load_ints(weights + n / 2 * LINE + n % 2 * second_vector(bytes));
            UNROLL for (int row = 0; row < PAIRED_ROWS; row++) {
                const char *a = input + row * LINE + step * 4;
                if (row < rows) add_step(sums[row], (Halves)broadcast(a), (Halves)broadcast(a + 4), weights, b);
#if VNNI /* after each paired row, one of a plain row's two steps */
                const int plain = PAIRED_ROWS + row % PLAIN_ROWS, half = row / PLAIN_ROWS;
                if (plain < rows) add_plain_step(sums[plain], input + plain * LINE + (step + half) * 4, b + 2 * half);
#endif
            }
        }
    }
    UNROLL for (int row = 0; row < rows; row++) out[row][0] = sums[row][0], out[row][1] = sums[row][1];
}

/* One tile times two vectors of columns, with both terms still in the sums. Each count of rows gets a loop of its own. */
static __attribute__((noinline)) void sum_tile(size_t rows, const char *input, const char *panel, size_t bytes, Ahead *next,
                                               Ints out[][2]) {
    Ahead ahead = *next;
#define ROWS(count) case count: sum_rows(count, input, panel, bytes, &ahead, out); break;
    switch (rows) {
        ROWS(1) ROWS(2) ROWS(3) ROWS(4)
#if VNNI
        ROWS(5) ROWS(6) ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
#endif
    }
#undef ROWS
    next->from = ahead.from;
}

INLINE void correct(Ints sums[2], const Row *row, const Wrapping terms[2], const char *weights, size_t bytes) {
    Ints left = (Ints)((Wrapping)sums[0] - terms[0] - row->term), right = (Ints)((Wrapping)sums[1] - terms[1] - row->term);
    for (uint32_t entry = 0; entry < row->count; entry++) {
        const char *line = weights + row->excesses[entry].step * LINE;
        const Ints units = splat_int(row->excesses[entry].units);
        left = dot_int16(left, units, load_ints(line)), right = dot_int16(right, units, load_ints(line + second_vector(bytes)));
    }
    sums[0] = left, sums[1] = right;
}

static void multiply_strip(void *shared, size_t number) {
    enum { PARTS = STRIP / TILE_COLUMNS };
    const Work work = *(const Work *)shared;
    const Product product = *work.product, *p = &product;
    const size_t strip = number % work.strips, first_tile = number / work.strips * work.band;
    const size_t end_tile = smaller(first_tile + work.band, work.tiles), bytes = work.lines * LINE_STEPS * LINE;
    const char *weights = (const char *)p->weights + 2 * strip * bytes;
    Ahead ahead = {weights + 2 * bytes, weights + (strip + 1 < work.strips ? 4 : 2) * bytes,
                   divide_up(2 * LINE_STEPS / PARTS, end_tile - first_tile)};
    Ints sums[TILE_ROWS][2];
    Wrapping terms[PARTS][2] = {{{0}}};
    for (int part = 0; part < PARTS && first_tile; part++) {
        sum_tile(1, work.input, weights + part * bytes, bytes, &ahead, sums);
        memcpy(terms[part], sums, sizeof *terms);
    }
    for (size_t tile = first_tile; tile < end_tile; tile++) {
        const size_t zeros = !tile, first = tile * TILE_ROWS + zeros;
        const size_t rows = smaller((tile + 1) * TILE_ROWS, p->rows + 1) - first, place = (first - 1) * p->columns;
        for (size_t part = 0, column = strip * STRIP; part < PARTS; part++, column += TILE_COLUMNS) {
            sum_tile(zeros + rows, work.input + tile * work.lines * TILE, weights + part * bytes, bytes, &ahead, sums);
            if (zeros) memcpy(terms[part], sums, sizeof *terms);
            for (size_t row = 0; row < smaller(rows, PAIRED_ROWS - zeros); row++)
                correct(sums[zeros + row], &work.rows[first + row], terms[part], weights + part * bytes, bytes);
            finish_tile(p, sums + zeros, rows, work.row_steps + first, column, place, column);
        }
    }
}

bool winograd_product(const Product *p, Threads *threads) {
    Work work = {.product = p,
                 .tiles = divide_up(p->rows + 1, TILE_ROWS),
                 .strips = divide_up(p->columns, STRIP),
                 .lines = 2 * divide_up(p->channels, BLOCK)};
    /* A long input goes in equal bands, each of which stays in the cache. */
    work.band = divide_up(work.tiles, divide_up(work.tiles, BAND_TILES));
    const size_t input_bytes = work.tiles * work.lines * TILE, rows = work.tiles * TILE_ROWS;
    work.input = aligned_alloc(LINE, input_bytes + divide_up(rows * (sizeof(Row) + sizeof(float)), LINE) * LINE);
    if (!work.input) return false;
    work.rows = (Row *)(work.input + input_bytes), work.row_steps = (float *)(work.rows + rows);
    threads->run(threads, quantize_tile, work.tiles, &work);
    threads->run(threads, multiply_strip, divide_up(work.tiles, work.band) * work.strips, &work);
    free(work.input);
    return true;
}

#endif
