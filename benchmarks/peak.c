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
PEAK(int16, Ints, Ints, dot_int16, 2)
#if VNNI
PEAK(int8, Ints, Ints, dot_int8, 4)
#else
PEAK(int8, Halves, Ints, dot_int8, 4)
#endif
