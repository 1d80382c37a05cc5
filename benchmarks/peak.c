/* The inner instructions of the products, on registers alone. Each function returns its count of operations. */
#include "../kernels/simd.h"

enum { SUMS = VECTOR_BITS == 512 ? 24 : 12, ROUNDS = 2000000 };

#define PEAK(name, Sum, Operand, dot, products)                                  \
    __attribute__((visibility("default"))) double name(void) {                   \
        Sum sums[SUMS];                                                          \
        Operand a = {0}, b = {0};                                                \
        UNROLL for (int half = 0; half < 2; half++)                              \
            UNROLL for (int n = half; n < SUMS; n += 2) sums[n] = (Sum){0};      \
        for (int round = 0; round < ROUNDS; round++)                             \
            UNROLL for (int half = 0; half < 2; half++)                          \
                UNROLL for (int n = half; n < SUMS; n += 2) {                    \
                    __asm__ volatile("" : "+v"(a), "+v"(b));                     \
                    sums[n] = dot(sums[n], a, b);                                \
                }                                                                \
        volatile Sum kept;                                                       \
        UNROLL for (int half = 0; half < 2; half++)                              \
            UNROLL for (int n = half; n < SUMS; n += 2) kept = sums[n];          \
        return (void)kept, 2.0 * ROUNDS * SUMS * LANES * products;               \
    }

INLINE Floats dot_fp32(Floats sum, Floats a, Floats b) { return multiply_add(a, b, sum); }

PEAK(fp32, Floats, Floats, dot_fp32, 1)
#if AMX
__attribute__((visibility("default"))) double int8(void) {
    static const uint8_t full_tiles[64] = {1, [16] = 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0,
                                           [48] = 16, 16, 16, 16, 16, 16, 16, 16};
    _tile_loadconfig(full_tiles);
    for (int round = 0; round < ROUNDS / 4; round++) {
        _tile_dpbusd(0, 4, 6);
        _tile_dpbusd(1, 4, 7);
        _tile_dpbusd(2, 5, 6);
        _tile_dpbusd(3, 5, 7);
    }
    return 2.0 * ROUNDS * 16 * 16 * 64;
}

/* One product of int16 is four of bytes. */
__attribute__((visibility("default"))) double int16(void) { return int8() / 4; }
#elif VNNI
PEAK(int16, Ints, Ints, dot_int16, 2)
PEAK(int8, Ints, Ints, dot_int8, 4)
#else
PEAK(int16, Ints, Ints, dot_int16, 2)
PEAK(int8, Halves, Ints, dot_int8, 4)
#endif
