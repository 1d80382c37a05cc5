/* The product in fp32 that settles close calls. It reads its weights from their file, a few columns at a time.
 *
 * Mapped weights would stay resident once they had been touched, and one close call would double a run's memory.
 */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "epilogue.h"
#include "lanes.h"

enum { COLUMNS = 48, CHANNELS_AT_ONCE = 256 };

typedef struct {
    const Product *product;
    Stored weights;
    size_t blocks, strips, channels; /* channels: padded */
    float *turned;            /* [groups, blocks, channels, ACROSS] */
    atomic_int error;
} Work;

static void turn_block(void *shared, size_t number) {
    const Work *work = shared;
    const Product *p = work->product;
    const size_t group = number / work->blocks, first = number % work->blocks * ACROSS, stride = p->groups * p->channels;
    for (size_t row = first; row < smaller(first + ACROSS, p->rows); row += LANES)
        into_lanes(p->x + row * stride + group * p->channels, stride, p->rows - row, p->channels, 1,
                   work->turned + number * work->channels * ACROSS + row - first);
}

/* Gives 0 or an error's number. In bf16 a column is read into the second half of its place, and widened from there. */
static int read_columns(Stored from, size_t first, size_t count, size_t channels, float *to, size_t stride) {
    const size_t bytes = channels * (from.bf16 ? 2 : 4);
    struct iovec places[COLUMNS];
    for (size_t done = 0; done < count * bytes;) {
        for (size_t n = done / bytes; n < count; n++) {
            const size_t left = smaller(bytes, (n + 1) * bytes - done);
            places[n] = (struct iovec){(char *)(to + n * stride + channels) - left, left};
        }
        const ssize_t got = preadv(from.file, places + done / bytes, (int)(count - done / bytes), from.offset + (int64_t)(first * bytes + done));
        if (got > 0) done += (size_t)got;
        else if (!got || errno != EINTR) return EIO;
    }
    for (size_t n = 0; n < count && from.bf16; n++)
        for (size_t at = 0; at < channels; at += LANES) {
            uint16_t __attribute__((vector_size(LANES * 2))) narrow;
            memcpy(&narrow, (char *)(to + n * stride) + bytes + 2 * at, sizeof narrow);
            store_ints(to + n * stride + at, (Ints)(__builtin_convertvector(narrow, Wrapping) << 16));
        }
    return 0;
}

static void multiply_strip(void *shared, size_t number) {
    Work *work = shared;
    const Product product = *work->product, *p = &product;
    const size_t group = number / work->strips, column = number % work->strips * COLUMNS;
    const size_t columns = smaller(COLUMNS, p->columns - column), stride = compact_stride(p->channels);
    float *weights = aligned_alloc(64, columns * stride * sizeof(float)), sums[COLUMNS * ACROSS] = {0}, y[LANES][COLUMNS];
    const int error = weights ? read_columns(work->weights, group * p->columns + column, columns, p->channels, weights, stride) : ENOMEM;
    if (error) work->error = error;
    for (size_t block = 0; block < work->blocks && !error; block++) {
        const size_t first = block * ACROSS, rows = smaller(ACROSS, p->rows - first);
        const float *turned = work->turned + (group * work->blocks + block) * work->channels * ACROSS;
        for (size_t at = 0; at < p->channels; at += CHANNELS_AT_ONCE) {
            Sum sum = {weights + at, stride, 1, smaller(CHANNELS_AT_ONCE, p->channels - at), turned + at * ACROSS, sums, at > 0};
            sum_products(&sum, columns, (int)divide_up(rows, LANES));
        }
        for (size_t row = 0; row < rows; row++) {
            if (row % LANES == 0) out_of_lanes(sums + row, splat(1), y[0], COLUMNS, LANES, COLUMNS);
            for (size_t at = column; at < column + columns; at += LANES) {
                const Floats bias = p->bias ? load_within(p->bias + group * p->columns, at, p->columns) : splat(0);
                store_output(p, p->activation, load(y[row % LANES] + at - column) + bias,
                             ((first + row) * p->groups + group) * p->columns, at);
            }
        }
    }
    free(weights);
}

int streamed_product(const Product *p, Stored weights, Threads *threads) {
    Work work = {.product = p,
                 .weights = weights,
                 .blocks = divide_up(p->rows, ACROSS),
                 .strips = divide_up(p->columns, COLUMNS),
                 .channels = divide_up(p->channels, LANES) * LANES};
    work.turned = aligned_alloc(64, p->groups * work.blocks * work.channels * ACROSS * sizeof(float));
    if (!work.turned) return ENOMEM;
    threads->run(threads, turn_block, p->groups * work.blocks, &work);
    threads->run(threads, multiply_strip, p->groups * work.strips, &work);
    free(work.turned);
    return work.error;
}
